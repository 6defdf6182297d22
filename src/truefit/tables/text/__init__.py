"""Delimited and aligned text: bytes to lines, and lines to records."""
