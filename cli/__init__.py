"""The commands, progress and the report."""
