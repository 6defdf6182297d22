"""The public calls: they check the options, and choose a source and a solver."""
