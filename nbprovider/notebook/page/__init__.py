"""The page is the conversation: what the notebook shows, and the turns that this stands for."""
