"""Decoding, encoders and regions."""
