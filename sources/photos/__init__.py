"""Reads what describes a photo: the metadata inside its file, and the sidecar files beside it."""
