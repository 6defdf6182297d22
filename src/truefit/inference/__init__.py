"""Standard errors, tests and diagnostics, as short functions of a solution."""
