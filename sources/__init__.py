"""From what the user names as an input to rows of one schema."""
