"""What can be learned from a training file without a model."""
