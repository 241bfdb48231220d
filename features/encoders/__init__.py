"""Holds the encoders, and the parts that their networks are built from."""
