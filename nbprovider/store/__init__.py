"""What is kept on disk: records, the private database and the replay folder."""
