"""Absorption and composition: children whose decoder rows hold earlier latents' directions.

Firings alone show neither. The null for a cosine is that of the dictionary's other pairs.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import bdtrc, stdtrit

from sway.models.sae.arrays import row_slices
from sway.probes.sae.hierarchy.evidence import Absorption, Composition
from sway.probes.sae.hierarchy.record import FiringRecord
from sway.probes.sae.hierarchy.rules import Rules
from sway.stats.arrays import Floats, Ints

_SAMPLED = 512
_CANDIDATES = 4
"""How many of a child's nearest earlier latents are looked at."""
_MEETINGS = 5
"""With fewer joint firings, independence cannot be told from taking turns."""


@dataclass(frozen=True)
class Geometry:
    record: FiringRecord
    w_dec: Floats
    rules: Rules
    alpha: float

    @cached_property
    def frequent(self) -> Ints:
        return np.flatnonzero(self.record.totals.count >= self.rules.min_count)

    @cached_property
    def _starts(self) -> Ints:
        """For each of `frequent`, how many of them lie in earlier blocks."""
        firsts = np.array([block.latents.start for block in self.record.blocks])
        own = firsts[np.searchsorted(firsts, self.frequent, side="right") - 1]
        return np.searchsorted(self.frequent, own)

    @cached_property
    def _norms(self) -> Floats:
        return np.asarray(np.maximum(np.linalg.norm(self.w_dec, axis=1), 1e-12))

    def _unit(self, latents: Ints | list[int]) -> Floats:
        return self.w_dec[latents] / self._norms[latents, None]

    @cached_property
    def least_cosine(self) -> float:
        """What any of the pairs reaches with chance `alpha`, if all are unrelated.

        Real dictionaries fill fewer dimensions than they have. So the law of a cosine between
        random directions is fitted to this one's pairs, by their median and their spread.
        """
        if not self._starts.any():
            return 1.0
        some = self._unit(self.frequent[:: -(-len(self.frequent) // _SAMPLED)])
        cosines = (some @ some.T)[np.triu_indices(len(some), 1)]
        centre = float(np.median(cosines))
        spread = 1.4826 * float(np.median(np.abs(cosines - centre)))
        freedom = max(1.0, min(self.w_dec.shape[1], 1 / max(spread, 1e-6) ** 2) - 1)
        t = -float(stdtrit(freedom, self.alpha / self._starts.sum()))
        return max(centre, 0.0) + t / math.sqrt(freedom + t**2)

    def _alike(self, children: Ints) -> Iterator[tuple[int, list[int]]]:
        """Each child that lies nearer some earlier latents than chance allows, and those."""
        places = np.flatnonzero(np.isin(self.frequent, children) & (self._starts > 0))
        for start in np.unique(self._starts[places]):
            earlier, own = (
                self.frequent[:start],
                self.frequent[places[self._starts[places] == start]],
            )
            directions = self._unit(earlier).T
            for part in row_slices(len(own), start):
                cosines = self._unit(own[part]) @ directions
                for row in np.flatnonzero((cosines >= self.least_cosine).any(axis=1)):
                    near = np.flatnonzero(cosines[row] >= self.least_cosine)
                    nearest = near[np.argsort(-cosines[row, near])[:_CANDIDATES]]
                    yield int(own[part][row]), earlier[nearest].tolist()

    def findings(self, children: Ints) -> tuple[list[Absorption], list[Composition]]:
        """A composed child is not listed as absorbing its own two parents."""
        absorbed, composed = list[Absorption](), list[Composition]()
        for child, near in self._alike(children):
            pairs = (self._composition(child, near[0], other) for other in near[1:])
            if found := next(filter(None, pairs), None):
                composed.append(found)
            others = (parent for parent in near if not (found and parent in found.parents))
            absorbed += filter(None, (self._absorption(child, parent, near) for parent in others))
        return absorbed, composed

    def _coverage(self, parent: int, child: int) -> float:
        tokens = self.record.tokens_of(child)
        return float(np.isin(tokens, self.record.tokens_of(parent), assume_unique=True).mean())

    def _absorption(self, child: int, parent: int, near: list[int]) -> Absorption | None:
        totals, ends = self.record.totals, [parent, child]
        cosine = float(np.prod(self._unit(ends), axis=0).sum())
        usual, written = np.sqrt(totals.energy[ends] / totals.count[ends]) * self._norms[ends]
        if (carried := cosine * written / usual) < self.rules.absorbed_share:
            return None
        if (coverage := self._coverage(parent, child)) >= self.rules.min_coverage:
            return None
        if self._are_independent(parent, child, coverage) or any(
            self._are_siblings(parent, child, above) for above in near if above != parent
        ):
            return None
        return Absorption(
            parent=parent, child=child, cosine=cosine, carried=carried, coverage=coverage
        )

    def _are_independent(self, parent: int, child: int, coverage: float) -> bool:
        """They meet about as often as chance has it, so neither fires in the other's place."""
        totals = self.record.totals
        count, rate = int(totals.count[child]), totals.count[parent] / totals.tokens
        joint = round(coverage * count)
        is_usual = coverage >= rate / 2 and bdtrc(joint - 1, count, rate) > self.alpha
        return joint >= _MEETINGS and bool(is_usual)

    def _are_siblings(self, first: int, second: int, above: int) -> bool:
        """Both fire under `above`, and are alike only in holding its direction."""
        if min(self._coverage(above, one) for one in (first, second)) < self.rules.min_coverage:
            return False
        rows = self._unit([above, first, second])
        (_, one, other), (_, _, between), _ = rows @ rows.T
        free = math.sqrt(max((1 - one**2) * (1 - other**2), 1e-18))
        return bool((between - one * other) / free < self.least_cosine)

    def _composition(self, child: int, first: int, second: int) -> Composition | None:
        rows = self._unit([child, first, second])
        (_, one, other), (_, _, between), _ = rows @ rows.T
        explained = (one**2 + other**2 - 2 * one * other * between) / max(1 - between**2, 1e-9)
        # The partial correlation of the lesser: what it adds, among the directions still free.
        nearer = max(one, other) ** 2
        adds = math.sqrt(max(explained - nearer, 0) / max(1 - nearer, 1e-9))
        if explained < self.rules.composed_share or adds < self.least_cosine:
            return None
        first, second = sorted((first, second))
        if self._are_nested(first, second):
            return None
        return Composition(child=child, parents=(first, second), explained=min(explained, 1))

    def _are_nested(self, first: int, second: int) -> bool:
        """As a grandparent and a parent are: by an edge, or by containment within a block."""
        down, up = (
            self._coverage(*ends) >= self.rules.min_coverage
            for ends in ((first, second), (second, first))
        )
        return down != up if second in self.record.block_of(first).latents else down
