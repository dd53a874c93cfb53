"""`side_effects`: what else changed in what the model writes."""
