"""Holds the encoders, which turn pictures and words into vectors."""
