"""Whether the training rows that sway names are the ones that taught a fault."""
