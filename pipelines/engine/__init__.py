"""Holds what every stage runs on: runners, markers of finished tasks, and progress."""
