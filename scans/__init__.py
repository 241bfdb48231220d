"""Holds all that is particular to scanned pages."""
