"""One module per protocol. Each reads a request, and writes an answer whole or as frames."""
