"""The report: one page for browsing the results."""
