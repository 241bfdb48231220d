"""Decoding and checking image files."""
