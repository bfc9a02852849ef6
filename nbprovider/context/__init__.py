"""`@name` in a prompt: finding references, and turning values and files into text and attachments."""
