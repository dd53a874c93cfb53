"""From the metrics to a status for each edge from one block to a later one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from sway.events import Events
from sway.models.sae.activations import SaeActivations
from sway.probes.sae.hierarchy import metrics
from sway.probes.sae.hierarchy.direction import Directions, directions, worth_probing
from sway.probes.sae.hierarchy.evidence import STATUSES, Absorption, Composition, Status
from sway.probes.sae.hierarchy.geometry import Geometry
from sway.probes.sae.hierarchy.metrics import Pairs, Totals
from sway.probes.sae.hierarchy.pairs import PairSums, between
from sway.probes.sae.hierarchy.record import Block, FiringRecord
from sway.probes.sae.hierarchy.rules import Rules
from sway.probes.sae.hierarchy.topics import WithinTexts, within_texts
from sway.stats.arrays import Floats, Ints


@dataclass(frozen=True)
class Level:
    """A block, a later one, and the edges between them."""

    parents: Block
    children: Block
    totals: Totals
    rules: Rules
    sums: PairSums
    covered: Pairs
    """The edges, and the pairs that lack only enough joint firings to be one."""
    edges: Pairs
    directions: Directions | None = None
    within_texts: WithinTexts | None = None
    compositions: Sequence[Composition] = ()

    @property
    def out_degrees(self) -> Ints:
        return metrics.degrees(self.edges.parent, self.parents.latents)

    @property
    def in_degrees(self) -> Ints:
        return metrics.degrees(self.edges.child, self.children.latents)

    @property
    def superparents(self) -> Ints:
        flagged = metrics.is_superparent(self.out_degrees, self.children.latents, self.rules)
        return np.flatnonzero(flagged) + self.parents.latents.start

    @property
    def top_shares(self) -> Floats:
        return metrics.energy_share(self.sums.top_energy, self.parents.latents, self.totals)

    @property
    def cuts(self) -> dict[Status, metrics.Mask]:
        """The edges to which each status applies, whether or not an earlier one does too."""
        edges, totals, rules = self.edges, self.totals, self.rules
        rank = self.directions.worse_rank if self.directions else np.full(len(edges), np.nan)
        share = metrics.energy_share(edges.energy, edges.parent, totals)
        survival, nothing = metrics.survival(edges, totals, rules), np.zeros(len(edges), bool)
        size = len(totals.count)
        composed = [p * size + found.child for found in self.compositions for p in found.parents]
        return {
            "superparent": np.isin(edges.parent, self.superparents),
            "no_reconstruction": np.minimum(*metrics.gains(edges, totals)) < rules.min_gain,
            "frequency": survival < rules.min_survival,
            "chance": metrics.pmi(edges, totals, rules) < rules.min_pmi,
            "duplicate": share >= rules.duplicate_share,
            "common_tokens": np.isnan(survival),
            "shared_topic": self.within_texts.only_topic if self.within_texts else nothing,
            "composed": np.isin(edges.parent * size + edges.child, composed),
            "no_direction": rank >= rules.sres_rank,
            "untested": np.isnan(rank),
            "real": np.ones(len(edges), dtype=bool),
        }

    @property
    def statuses(self) -> Ints:
        """For each edge, the index in `STATUSES` of the first that applies."""
        cuts = self.cuts
        return np.asarray(np.argmax([cuts[status] for status in STATUSES], axis=0))

    @property
    def live_children(self) -> int:
        return int(np.count_nonzero(self.totals.count[self.children.latents]))

    def having(self, *statuses: Status) -> metrics.Mask:
        return np.isin(self.statuses, [STATUSES.index(status) for status in statuses])

    def children_with(self, status: Status) -> Ints:
        return np.unique(self.edges.child[self.having(status)])


@dataclass(frozen=True)
class Grading:
    levels: list[Level]
    absorptions: Sequence[Absorption] = ()
    compositions: Sequence[Composition] = ()
    least_cosine: float | None = None

    @property
    def live_children(self) -> int:
        return sum({level.children.latents: level.live_children for level in self.levels}.values())

    def children_with(self, status: Status) -> Ints:
        return np.unique(np.concatenate([level.children_with(status) for level in self.levels]))

    @property
    def real_share(self) -> float:
        """The share of live children that have a real parent in any earlier block."""
        return len(self.children_with("real")) / max(self.live_children, 1)


def levels(record: FiringRecord, rules: Rules) -> list[Level]:
    """Every pair of blocks, adjacent ones first, graded as far as the sums alone allow."""
    found, totals, blocks = [], record.totals, record.blocks
    for above, below in sorted(combinations(range(len(blocks)), 2), key=lambda b: b[1] - b[0]):
        parents, children = blocks[above], blocks[below]
        sums = between(record, parents, children, rules)
        covered = sums.pairs.where(metrics.is_covered(sums.pairs, totals, rules))
        edges = covered.where(covered.count >= rules.min_joint)
        found.append(Level(parents, children, totals, rules, sums, covered, edges))
    return found


def grade(
    record: FiringRecord,
    source: SaeActivations,
    rules: Rules,
    alpha: float,
    events: Events,
    *,
    only_decisive: bool = False,
) -> Grading:
    """`only_decisive` spares the work that could change no edge's status."""
    with events.task("finding edges"):
        graded = levels(record, rules)
        geometry = Geometry(record, source.w_dec, rules, alpha)
        open_children = Grading(graded).children_with("untested")
        absorbed, composed = geometry.findings(
            open_children if only_decisive else geometry.frequent
        )
    fitted: dict[int, Floats] = {}
    for index, level in enumerate(graded):
        topics = within_texts(level.edges, level.having("untested"), record, source.doc_ids, alpha)
        level = replace(level, within_texts=topics, compositions=composed)
        chosen = worth_probing(level.edges, level.totals, rules)
        if only_decisive:
            chosen &= level.having("untested")
        found = directions(level.edges, chosen, level.children, source, rules, events, fitted)
        graded[index] = replace(level, directions=found)
    return Grading(graded, absorbed, composed, geometry.least_cosine)
