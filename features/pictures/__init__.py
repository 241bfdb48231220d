"""Decodes and checks image files."""
