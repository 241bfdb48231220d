"""Holds the schemas, and reads and writes shards, work files and published snapshots."""
