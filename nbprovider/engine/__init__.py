"""From a prompt to an answer. `steps.py` holds the whole path, and every way in takes it."""
