"""Prompt caching by each vendor's documented rules."""

from dataclasses import dataclass


@dataclass
class CacheResult:
    read: int = 0
    written: int = 0
    written_long: int = 0  # the part of `written` that has the long TTL
    diagnostics: dict | None = None
