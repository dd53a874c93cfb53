"""The expert atlas: what `routing_affinity` says of each expert, layer and topic."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from sway.models.routing.counts import RoutingCounts
from sway.probes.base import Evidence
from sway.results.record import Record
from sway.stats.affinity import affinity, held_out_credit
from sway.stats.affinity_null import AffinityTest, resolvable_p, runs_to_reach, specialist_p
from sway.stats.shuffles import LabelShuffler

STRONG = 0.5


class Expert(Record):
    layer: int
    expert: int
    total: int
    spec: float
    """1 − H(p)/ln C: 0 if all C topics use the expert alike, and 1 if only one does."""
    top_topic: str
    top_lift: float
    """C times the top topic's p."""
    reliability: str
    """The top topic's runs in which it fired, over all of them, as in "4/5"."""
    q_value: float
    """An upper bound on the false-discovery rate at which it counts as following topics."""
    p: dict[str, float]
    """Its mean share of each topic's runs, normalised across topics."""
    saliency: float | None = None
    """Its share of its layer's gate weight, averaged over each topic's runs and then over topics.
    Null where there are only counts, as in an engine's stats files."""
    mean_gate: float | None = None
    """The weight that its output gets when it is selected."""
    saliency_by_topic: dict[str, float] | None = None


class LayerSpec(Record):
    layer: int
    num_experts: int
    mean_spec: float


class RoutingAffinityEvidence(Evidence):
    categories: list[str]
    """The topics."""
    runs_per_topic: dict[str, int]
    num_runs: int
    runs_hash: str
    """Of the counts, topics and groups: the same for a live result and for its saved files."""
    num_experts: int
    """Those that were selected at all."""
    dropped_sparse: int
    dropped_unreplicated: int
    experts: list[Expert]
    """The rest, by falling spec, then total. The next four fields summarise them."""
    by_layer: list[LayerSpec]
    experts_per_topic: dict[str, int]
    strong_specialists: int
    """Experts with spec ≥ 0.5."""
    num_significant: int
    """Experts with `q_value` ≤ `alpha`."""
    thinned_to: int
    """How many selections of each run the test used."""
    num_shuffles: int
    """For the q-values that took most. The verdict uses those in `null.draws`."""
    smallest_p: float
    """The least p that any counts could give with these topics and runs."""
    smallest_expert_p: float
    """The least p of an expert that fires in one topic alone."""
    runs_needed: int | None
    """Runs in each topic for a lone specialist to reach q ≤ `alpha`; null if there are enough."""
    top_experts: int
    leave_one_out_accuracy: float | None
    """Over the runs whose topic has another run, outside their group. Null if none has."""
    chance_accuracy: float


def atlas(
    runs: RoutingCounts, test: AffinityTest, min_count: int, min_runs: int, top: int, alpha: float
) -> tuple[float | None, RoutingAffinityEvidence]:
    """The mean spec of all experts that are not sparse, and the evidence. Both use full counts."""
    topics, labels, units = runs.topics, runs.labels, runs.units
    found, sizes = affinity(runs.counts, labels), np.bincount(labels).tolist()
    dense = found.total >= min_count
    kept = np.flatnonzero(dense & (found.fired >= min_runs))
    gated = _gated(runs)
    experts = [
        Expert(
            layer=int(runs.layers[i]),
            expert=int(runs.experts[i]),
            total=int(found.total[i]),
            spec=found.spec[i],
            top_topic=topics[found.top_topic[i]],
            top_lift=len(topics) * found.p[:, i].max(),
            reliability=f"{found.fired[i]}/{sizes[found.top_topic[i]]}",
            q_value=test.q[i],
            p=dict(zip(topics, found.p[:, i].tolist(), strict=True)),
            **gated(i),
        )
        for i in kept[np.lexsort((-found.total[kept], -found.spec[kept]))].tolist()
    ]
    owned = Counter(expert.top_topic for expert in experts)
    credit = held_out_credit(runs.counts, labels, units, top, min_count)
    least = float(specialist_p(labels, units).min())
    enough = resolvable_p(test.tested, alpha)
    needed = runs_to_reach(enough, len(topics), paired=runs.paired, lone_expert=True)
    evidence = RoutingAffinityEvidence(
        categories=topics,
        runs_per_topic=dict(zip(topics, sizes, strict=True)),
        num_runs=len(labels),
        runs_hash=runs.digest,
        num_experts=len(dense),
        dropped_sparse=int((~dense).sum()),
        dropped_unreplicated=int(dense.sum()) - len(kept),
        experts=experts,
        by_layer=_by_layer(experts),
        experts_per_topic={topic: owned[topic] for topic in topics},
        strong_specialists=sum(expert.spec >= STRONG for expert in experts),
        num_significant=sum(expert.q_value <= alpha for expert in experts),
        thinned_to=test.thinned_to,
        num_shuffles=test.shuffles,
        smallest_p=LabelShuffler(labels, units).smallest_p(),
        smallest_expert_p=least,
        runs_needed=needed if least > enough else None,
        top_experts=top,
        leave_one_out_accuracy=None if np.isnan(credit).all() else float(np.nanmean(credit)),
        chance_accuracy=1 / len(topics),
    )
    return float(found.spec[dense].mean()) if dense.any() else None, evidence


def _gated(runs: RoutingCounts) -> Callable[[int], dict[str, Any]]:
    """From an expert's index to those of its fields that need the gates."""
    if (gates := runs.gates) is None:
        return lambda _: {}
    _, starts, layer = np.unique(runs.layers, return_index=True, return_inverse=True)
    shares = gates / np.maximum(np.add.reduceat(gates, starts, axis=1), 1e-300)[:, layer]
    by_topic = np.stack([shares[runs.labels == topic].mean(0) for topic in np.unique(runs.labels)])
    means = gates.sum(0) / runs.counts.sum(0)
    return lambda i: {
        "saliency": by_topic[:, i].mean(),
        "mean_gate": means[i],
        "saliency_by_topic": dict(zip(runs.topics, by_topic[:, i].tolist(), strict=True)),
    }


def _by_layer(experts: list[Expert]) -> list[LayerSpec]:
    specs = defaultdict(list)
    for expert in experts:
        specs[expert.layer].append(expert.spec)
    return [
        LayerSpec(layer=layer, num_experts=len(own), mean_spec=sum(own) / len(own))
        for layer, own in sorted(specs.items())
    ]
