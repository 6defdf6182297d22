"""Arrays and numeric frames, turned into blocks of rows."""
