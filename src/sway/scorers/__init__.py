"""What makes an answer right: reading it, and then one short file for each way to score it."""
