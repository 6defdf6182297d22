"""Least squares with no moments, in memory proportional to the non-zeros, rows and columns."""
