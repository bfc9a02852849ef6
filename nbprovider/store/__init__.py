"""What was paid for, kept: in a replay folder that can be shared, and in a private database."""
