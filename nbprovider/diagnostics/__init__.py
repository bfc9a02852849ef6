"""Smoke checks and prompt-cache analysis."""
