"""The checks of `sway selftest` for absorption, shared topic and composition."""

import numpy as np

from sway.events import Events
from sway.probes.sae.hierarchy import text_world as world
from sway.probes.sae.hierarchy.evidence import STATUSES
from sway.probes.sae.hierarchy.grading import grade
from sway.probes.sae.hierarchy.record import gather
from sway.probes.sae.hierarchy.rules import Rules
from sway.probes.sae.hierarchy.scorecard import Found, ScoredCheck, compare, scored
from sway.suite.spec import Defaults


def detector_checks(seed: int, rules: Rules, first_number: int) -> list[ScoredCheck]:
    source = world.build(seed).source
    record = gather(source, world.BLOCKS, rules)
    found = grade(record, source, rules, Defaults().alpha, Events())
    statuses, z_scores = dict[tuple[int, int], str](), dict[tuple[int, int], float]()
    for level in found.levels:
        assert level.within_texts
        links = list(zip(level.edges.parent.tolist(), level.edges.child.tolist(), strict=True))
        statuses |= zip(links, (STATUSES[status] for status in level.statuses), strict=True)
        z_scores |= zip(links, level.within_texts.z, strict=True)

    def having(status: str) -> set[tuple[int, int]]:
        return {link for link, own in statuses.items() if own == status}

    def absorption() -> Found:
        cosines = {(one.parent, one.child): one.cosine for one in found.absorptions}
        yield "only it is found", cosines.keys() == {world.ABSORBED}
        yield compare("cosine", cosines.get(world.ABSORBED, np.nan), ">=", found.least_cosine)

    def topic() -> Found:
        yield "only it is cut", having("shared_topic") == {world.TOPIC}
        topic, true = (z_scores.get(link, np.nan) for link in (world.TOPIC, world.TOPICAL))
        yield compare("z within texts", topic, "<", true)

    def composition() -> Found:
        links = {(parent, one.child) for one in found.compositions for parent in one.parents}
        yield "only they are found", links == {*world.COMPOSED, *world.COMPOSED_INSTEAD}
        yield "its edges are cut", having("composed") == set(world.COMPOSED)
        least = min((one.explained for one in found.compositions), default=np.nan)
        yield compare("explained", least, ">=", rules.composed_share)

    def true_edges() -> Found:
        kept = (statuses.keys() - having("shared_topic") - having("composed")) & set(world.GENUINE)
        yield compare("kept", len(kept), ">=", len(world.GENUINE))

    checks = {
        "absorption": absorption,
        "shared topic": topic,
        "composition": composition,
        "true edges": true_edges,
    }
    return [
        scored(n, name, check()) for n, (name, check) in enumerate(checks.items(), first_number)
    ]
