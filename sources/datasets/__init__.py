"""Reads well-known data sets as they are distributed."""
