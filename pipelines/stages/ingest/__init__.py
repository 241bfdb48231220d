"""Holds the stages that turn the inputs into distinct images and their vectors."""
