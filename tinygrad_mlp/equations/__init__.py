"""A program as mathematics."""
