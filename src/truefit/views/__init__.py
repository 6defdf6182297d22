"""What people look at: summaries, plots and the report."""
