"""Changes an output folder safely: claims it, publishes in it, and deletes from it."""
