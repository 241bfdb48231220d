"""Schemas, shards, atomic writes and published snapshots."""
