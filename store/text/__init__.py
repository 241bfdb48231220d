"""Defines how words are spelled, and how text is written for spreadsheets."""
