"""Very many small fits at once. The fast tier solves them all, and the exact tier the doubtful."""
