"""Fits on a GPU, written once against the Array API. The rows stay there; moments come back."""
