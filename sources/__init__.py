"""Reads whatever the user names as an input into rows of one schema."""
