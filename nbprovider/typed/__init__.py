"""Reading JSON that a model wrote, and checking it against a type."""
