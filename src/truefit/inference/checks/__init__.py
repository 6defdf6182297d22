"""Tests of a fit's residuals, which `Fit.checks` tabulates and the report puts into words."""
