"""Checks of the fake provider itself, against the vendors' own clients and documented rules."""
