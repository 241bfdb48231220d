"""Holds the parts from which the built-in networks are made, and runs those on OpenVINO."""
