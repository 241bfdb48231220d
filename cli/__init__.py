"""The commands, and their progress."""
