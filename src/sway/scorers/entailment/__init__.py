"""What `meaning` and `grounded` are made of: the rules around an entailment model."""
