"""One model turn: the attempt, retries and fallback, discovery, replay, the embedded server."""
