"""Fits and accumulators as versioned records, for model files and pickles.

A record is a dict of JSON's values and NumPy arrays. Its keys are written out here, so that no
class's fields are part of a format. See docs/model-files.md.
"""
