"""Holds the stages that turn the reference into a model."""
