"""A few small real calls that show what works."""
