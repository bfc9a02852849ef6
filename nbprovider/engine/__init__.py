"""The one path from a request to an answer, and the ways in: `ask`, `Chat` and `Client`."""
