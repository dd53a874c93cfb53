"""The names that a plugin may rely on. docs/writing-a-probe.md shows their use."""

from sway.models.requests import Generate, LogLikelihood, NextTokenDivergence
from sway.models.views import BASE
from sway.probes.base import (
    CalibratedEvidence,
    Evidence,
    Finding,
    ModelProbe,
    PerItem,
    Probe,
    ProbeContext,
    TooLittleData,
    Unmeasured,
    item_values,
)
from sway.probes.criteria import (
    BeatsCostlyNull,
    BeatsNullAdapters,
    Bound,
    Comparison,
    Holds,
    NoTopicWorse,
    Significant,
    Threshold,
)
from sway.probes.generation.common import GenerationProbe
from sway.probes.likelihood.common import general_pack
from sway.results.exhibits import Bars, Curves, Heatmap, Series, Table
from sway.scorers.base import Sample, Score, Scorer, ScorerOptions
from sway.scorers.match import Match
from sway.scorers.reading.answer import read_answers
from sway.stats.intervals import bootstrap_mean, mean_interval
from sway.stats.multiplicity import holm
from sway.stats.paired import PairedDifference
from sway.stats.scales import LINEAR, LOG, share_of
from sway.stats.shares import share_limits
from sway.suite.items import Item, Items
from sway.suite.items.questions import Question, Target

__all__ = [
    "BASE",
    "LINEAR",
    "LOG",
    "Bars",
    "BeatsCostlyNull",
    "BeatsNullAdapters",
    "Bound",
    "CalibratedEvidence",
    "Comparison",
    "Curves",
    "Evidence",
    "Finding",
    "Generate",
    "GenerationProbe",
    "Heatmap",
    "Holds",
    "Item",
    "Items",
    "LogLikelihood",
    "Match",
    "ModelProbe",
    "NextTokenDivergence",
    "NoTopicWorse",
    "PairedDifference",
    "PerItem",
    "Probe",
    "ProbeContext",
    "Question",
    "Sample",
    "Score",
    "Scorer",
    "ScorerOptions",
    "Series",
    "Significant",
    "Table",
    "Target",
    "Threshold",
    "TooLittleData",
    "Unmeasured",
    "bootstrap_mean",
    "general_pack",
    "holm",
    "item_values",
    "mean_interval",
    "read_answers",
    "share_limits",
    "share_of",
]
