"""Holds the stages of the jobs."""
