"""Holds the methods, word correlations, reverse annotation and metrics, all of which take and return arrays."""
