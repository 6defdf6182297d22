"""Files: their bytes, the formats with typed columns, and several files as one table."""
