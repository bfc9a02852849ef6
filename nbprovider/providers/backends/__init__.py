"""What a catalog row points to: how a kind of provider is reached, listed and signed in to."""
