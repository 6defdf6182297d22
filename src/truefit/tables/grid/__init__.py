"""What text files and sheets share: finding a table in a grid of untyped cells."""
