"""All that is particular to scanned pages."""
