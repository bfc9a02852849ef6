"""Conversations, references, tools, typed results and bulk runs."""
