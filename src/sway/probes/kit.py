"""The names that a third-party probe may rely on. docs/writing-a-probe.md shows their use."""

from sway.backends.lm.divergence import NextTokenDivergence
from sway.probes.base import Evidence, Finding, Lab, Probe, TooLittleData, item_values
from sway.probes.criteria import BeatsCostlyNull, BeatsNullAdapters, Holds, Threshold
from sway.stats.scales import LINEAR, LOG, share_of
from sway.suite.items import Items
from sway.suite.rows import Item

__all__ = [
    "LINEAR",
    "LOG",
    "BeatsCostlyNull",
    "BeatsNullAdapters",
    "Evidence",
    "Finding",
    "Holds",
    "Item",
    "Items",
    "Lab",
    "NextTokenDivergence",
    "Probe",
    "Threshold",
    "TooLittleData",
    "item_values",
    "share_of",
]
