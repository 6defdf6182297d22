"""Frames and dicts of columns, whose values have types already."""
