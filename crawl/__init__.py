"""The polite fetcher."""
