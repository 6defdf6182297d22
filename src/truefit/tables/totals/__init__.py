"""Telling rows of totals by their values."""
