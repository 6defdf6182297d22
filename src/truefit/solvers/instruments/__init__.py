"""Two-stage least squares, from one set of moments of all the columns."""
