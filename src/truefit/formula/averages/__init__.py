"""Averages of a formula's columns, or of their derivatives: the weights of derived estimates."""
