"""The normal equations, solved from the moments."""
