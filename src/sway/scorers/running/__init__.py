"""What the scorers that run something use: a worker process, SQLite, and the sandbox."""
