"""Kernels for very many small fits at once: of groups, and of windows."""
