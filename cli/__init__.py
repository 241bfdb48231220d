"""Holds the commands, and shows their progress."""
