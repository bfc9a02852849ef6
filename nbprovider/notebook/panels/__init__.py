"""The widget panels. Each action goes through the same function as its command."""
