"""Turns image files into vectors."""
