"""The routes from a summary, or from rows, to a `Solution`."""
