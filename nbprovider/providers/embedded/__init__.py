"""A model on this machine, with no key and no server to install."""
