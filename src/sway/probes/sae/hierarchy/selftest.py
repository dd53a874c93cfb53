"""Seventeen checks of the production metrics and thresholds against the planted world."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sway._version import __version__
from sway.events import Events
from sway.probes.sae.hierarchy import metrics, world
from sway.probes.sae.hierarchy.detector_checks import detector_checks
from sway.probes.sae.hierarchy.direction import directions
from sway.probes.sae.hierarchy.evidence import KNOWN_LIMITS
from sway.probes.sae.hierarchy.families import families
from sway.probes.sae.hierarchy.grading import levels
from sway.probes.sae.hierarchy.pairs import within
from sway.probes.sae.hierarchy.record import gather
from sway.probes.sae.hierarchy.rules import Rules
from sway.probes.sae.hierarchy.scorecard import Found, Scorecard, compare, scored
from sway.stats.arrays import Floats

Link = tuple[int, int]


def selftest(seed: int = 0) -> Scorecard:
    trial = _Trial(seed, Rules())
    checks = [scored(n, name, check(trial)) for n, (name, check) in enumerate(_CHECKS.items(), 1)]
    return Scorecard(
        sway_version=__version__,
        seed=seed,
        passed=sum(check.passed for check in checks),
        total=len(checks),
        checks=sorted(checks, key=lambda check: (check.passed, check.margin, check.number)),
        known_limits=KNOWN_LIMITS,
        detectors=detector_checks(seed, trial.rules, len(checks) + 1),
    )


class _Trial:
    """The world, graded. Its structures are small, so `min_joint` does not limit its edges."""

    def __init__(self, seed: int, rules: Rules) -> None:
        self.rules, self.source = rules, world.build(seed).source
        self.record = gather(self.source, world.BLOCKS, rules)
        (level,) = levels(self.record, rules)
        self.level = level = replace(level, edges=level.covered)
        self.edges, self.totals = level.edges, level.totals
        self.links = list(zip(self.edges.parent.tolist(), self.edges.child.tolist(), strict=True))
        self.super_links = [link for link in self.links if link[0] == world.SUPERPARENT]
        self.genuine_parents = sorted({parent for parent, _ in world.GENUINE})
        self.family = families(level)
        self.gain = np.minimum(*metrics.gains(self.edges, self.totals))
        self.survival = metrics.survival(self.edges, self.totals, rules)
        self.pmi = metrics.pmi(self.edges, self.totals, rules)

    def at(self, values: Floats, *links: Link) -> Floats:
        """The values of these edges: NaN for any that was not proposed."""
        by_link = dict(zip(self.links, values.tolist(), strict=True))
        return np.array([by_link.get(link, np.nan) for link in links or [(0, 0)]])

    def coverage(self) -> Found:
        found = self.at(metrics.coverage(self.edges, self.totals), *world.GENUINE)
        yield compare("least genuine coverage", found.min(), ">=", self.rules.min_coverage)

    def reconstruction(self) -> Found:
        genuine, others = self.at(self.gain, *world.GENUINE), self.at(self.gain, *self.super_links)
        yield compare("least genuine gain", genuine.min(), ">=", self.rules.min_gain)
        yield compare("top superparent gain", others.max(), "<", self.rules.min_gain)

    def direction(self) -> Found:
        wanted, children = {*world.GENUINE, *self.super_links}, self.level.children
        chosen = np.array([link in wanted for link in self.links], bool)
        found = directions(self.edges, chosen, children, self.source, self.rules, Events(), {})
        k, trials = self.rules.sres_rank, self.at(found.worse_rank, *self.super_links)
        yield compare("worst genuine rank", self.at(found.worse_rank, *world.GENUINE).max(), "<", k)
        chance = np.isfinite(trials).sum() * k / world.BLOCKS[-1]
        most = chance + 3 * max(chance, 1) ** 0.5
        yield compare("superparent passes", (trials < k).sum(), "<=", most)
        shares = metrics.negative_share(self.edges, self.totals)
        first = self.at(shares, (world.SUPERPARENT, world.BLOCKS[0]))[0]
        yield compare("its negative share", first, ">", 0.5)

    def global_redundancy(self) -> Found:
        found, limit = self.family["global_redundancy"], self.rules.split_redundancy
        yield compare("split parent", found[world.SPLIT], ">=", limit)
        yield compare("top other parent", _known(np.delete(found, world.SPLIT)).max(), "<", limit)

    def conditioned_redundancy(self) -> Found:
        found, limit = self.family["redundancy"], self.rules.split_redundancy
        yield compare("split parent", found[world.SPLIT], ">=", limit)
        yield compare("first tree parent", found[0], "<", limit)

    def superparent(self) -> Found:
        yield "only it is found", self.level.superparents.tolist() == [world.SUPERPARENT]
        before = self.level.out_degrees
        after = np.where(np.arange(len(before)) == world.SUPERPARENT, 0, before)
        for name, measure in {"Gini": metrics.gini, "top-1 share": metrics.top_share}.items():
            yield compare(f"fall in {name}", measure(before) - measure(after), ">", 0.1)

    def frequency(self) -> Found:
        limit, genuine = self.rules.min_survival, _known(self.at(self.survival, *world.GENUINE))
        yield compare("coincidence", self.at(self.survival, world.COINCIDENCE)[0], "<", limit)
        yield compare("least genuine survival", genuine.min(), ">=", limit)

    def independence(self) -> Found:
        genuine, others = self.at(self.pmi, *world.GENUINE), self.at(self.pmi, *self.super_links)
        yield compare("least genuine PMI", _known(genuine).min(), ">", _known(others).max())

    def support(self) -> Found:
        found = self.family["support"]
        least = found[self.genuine_parents].min()
        yield compare("least genuine support", least, ">", found[world.SUPERPARENT])
        bounded = np.maximum(found, self.family["kept_support"]) - 1e-9
        yield "the upper bound holds", (self.family["support_upper"] >= bounded).all()

    def mass(self) -> Found:
        found = self.family["mass"]
        least = found[self.genuine_parents].min()
        yield compare("least genuine mass", least, ">", found[world.SUPERPARENT])

    def energy_share(self) -> Found:
        shares = self.level.top_shares
        yield compare("split parent", shares[world.SPLIT], ">=", self.rules.duplicate_share)
        yield compare("top genuine", shares[self.genuine_parents].max(), "<", shares[world.SPLIT])

    def in_block(self) -> Found:
        pairs = within(self.record, self.level.children, self.rules)
        links = list(zip(pairs.parent.tolist(), pairs.child.tolist(), strict=True))
        edges, duplicates = (
            {links[index] for index in np.flatnonzero(mask)}
            for mask in metrics.relations(pairs, self.totals, self.rules)
        )
        yield "containment is directed", world.CONTAINMENT in edges
        yield "the duplicates are listed", world.DUPLICATES in duplicates
        yield "no edge runs both ways", not edges & {link[::-1] for link in edges}
        back = dict(zip(links, metrics.forward_coverage(pairs, self.totals), strict=True))
        found = back.get(world.CONTAINMENT, np.nan)
        yield compare("reverse containment", found, "<", self.rules.min_coverage)

    def absorption(self) -> Found:
        # The pair may never fire together, and then has no entry among the gathered pairs.
        parent, child = world.ABSORBED
        tokens = self.level.parents.tokens_of(parent), self.level.children.tokens_of(child)
        joint = np.array([len(np.intersect1d(*tokens))], dtype=float)
        pair = replace(self.edges, parent=np.array([parent]), child=np.array([child]), count=joint)
        found = metrics.coverage(pair, self.totals)[0]
        yield compare("coverage", found, "<", self.rules.min_coverage)
        yield "there is no edge", world.ABSORBED not in self.links

    def topic(self) -> Found:
        yield from self._survives(world.TOPIC)
        yield compare("PMI", self.at(self.pmi, world.TOPIC)[0], ">", 0)

    def composition(self) -> Found:
        return self._survives(*world.COMPOSED)

    def multi_parent(self) -> Found:
        yield from self._survives(world.INTRUDER)
        degree = self.level.in_degrees[world.INTRUDER[1] - world.BLOCKS[0]]
        yield compare("in-degree", degree, ">=", 2)

    def twins(self) -> Found:
        shares = metrics.energy_share(self.edges.energy, self.edges.parent, self.totals)
        found = self.at(shares, world.TWINS)[0]
        yield compare("energy share", found, ">=", self.rules.duplicate_share)

    def _survives(self, *links: Link) -> Found:
        yield compare("gain", self.at(self.gain, *links).min(), ">=", self.rules.min_gain)
        survival = self.at(self.survival, *links).min()
        yield compare("survival", survival, ">=", self.rules.min_survival)


def _known(values: Floats) -> Floats:
    """The testable values, or one NaN if there are none, so that no check passes on nothing."""
    return values[np.isfinite(values)] if np.isfinite(values).any() else np.array([np.nan])


_CHECKS: dict[str, Callable[[_Trial], Found]] = {
    "coverage": _Trial.coverage,
    "reconstruction gain": _Trial.reconstruction,
    "probe direction": _Trial.direction,
    "global redundancy": _Trial.global_redundancy,
    "conditioned redundancy": _Trial.conditioned_redundancy,
    "superparent": _Trial.superparent,
    "frequency survival": _Trial.frequency,
    "independence": _Trial.independence,
    "joint support": _Trial.support,
    "joint mass": _Trial.mass,
    "energy share": _Trial.energy_share,
    "in-block relations": _Trial.in_block,
    "absorption": _Trial.absorption,
    "shared topic": _Trial.topic,
    "composition": _Trial.composition,
    "multi-parent": _Trial.multi_parent,
    "cross-block twins": _Trial.twins,
}
