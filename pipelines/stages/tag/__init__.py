"""Holds the stages that turn a model and the targets into the published tables."""
