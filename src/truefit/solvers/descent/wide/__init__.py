"""Gradient descent on too many columns for their moments."""
