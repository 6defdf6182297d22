"""A table of several models: `grid` says what it holds, and each other file writes one format."""
