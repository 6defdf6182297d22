"""Least squares on the dummies of a few factors, which may have millions of levels."""
