"""`linear_head`: is the label linearly readable from frozen embeddings?"""

from sway.probes.linear_head.probe import LinearHead

__all__ = ["LinearHead"]
