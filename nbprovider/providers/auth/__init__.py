"""Keys, OAuth and AWS credentials."""
