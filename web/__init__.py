"""Makes the report, which is one page for browsing the results."""
