"""What `%llm` has that the terminal has not. Each module enters its commands in the one table."""
