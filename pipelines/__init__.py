"""The Beam stages, and the job that chains them."""
