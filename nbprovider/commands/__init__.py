"""What `%llm`, the panels and the terminal command do. Each function returns data."""
