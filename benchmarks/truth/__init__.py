"""The parts of verdicts.py: adapters whose truth is known, and what sway says of them."""
