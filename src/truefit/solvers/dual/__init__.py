"""More columns than rows, solved in the span of the rows."""
