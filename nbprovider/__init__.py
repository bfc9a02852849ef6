"""Use a language model from a notebook."""
