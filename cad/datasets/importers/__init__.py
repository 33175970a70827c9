"""Public downloads and common label formats become the two tables."""
