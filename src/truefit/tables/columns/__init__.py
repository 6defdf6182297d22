"""What a column means: its kind, its missing values, and how its text spells them."""
