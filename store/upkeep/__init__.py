"""Changing an output folder safely: claiming it, publishing in it, and deleting from it."""
