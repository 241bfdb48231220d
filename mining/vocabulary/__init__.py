"""Decides which words become keywords."""
