"""Batch, stochastic and mini-batch gradient descent."""
