"""Reading an answer: the step that all scorers share."""

REMEMBERED = 1 << 16
"""Texts whose parsing is kept, since shuffles score each many times."""
MOST = 0.8
"""The share of references that decides how all are read, so that a few odd ones change nothing."""
LABEL_WORDS = 8
"""The longest label."""
