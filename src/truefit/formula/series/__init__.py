"""Rows as time series: their units and periods, and the columns that `lag` and `lead` make."""
