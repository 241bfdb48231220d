"""Which words become keywords."""
