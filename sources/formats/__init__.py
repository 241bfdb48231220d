"""Holds one reader for each format of input."""
