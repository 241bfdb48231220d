"""Sources of rows, and the polite fetcher."""
