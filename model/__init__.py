"""Holds the fitted model: its stored form, and the path from a picture to its keywords."""
