"""One module per protocol. No I/O: a request becomes a body, and bytes become events."""
