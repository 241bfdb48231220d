"""Holds the Beam stages, and the jobs that chain them."""
