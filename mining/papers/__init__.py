"""Holds the papers' methods, and the parts that they share."""
