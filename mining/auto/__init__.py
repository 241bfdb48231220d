"""Holds the default method, `auto`."""
