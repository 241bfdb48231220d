"""From an image file to a vector."""
