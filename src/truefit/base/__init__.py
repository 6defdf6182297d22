"""What every layer uses: errors, blocks of rows, threads, forks, progress and atomic writes."""
