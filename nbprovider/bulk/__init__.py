"""Bulk runs: one prompt, once per row."""
