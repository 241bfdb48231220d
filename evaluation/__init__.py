"""Scoring against true keywords, the first paper's tables, and the demo's scenes."""
