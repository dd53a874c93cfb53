"""The atlas as exhibits, and as files."""

import json
import math
from collections import defaultdict

from sway.models.routing.counts import RoutingCounts
from sway.models.routing.files import stats_files
from sway.probes.base import Artifact
from sway.probes.routing.affinity.atlas import STRONG, Expert, RoutingAffinityEvidence
from sway.results.exhibits import Curves, Exhibit, Heatmap, Series, Table
from sway.results.text import count_range, excerpt, rounded_up

EXPERTS_IN_TABLE = 5
EXPERTS_IN_MAP = 40
DEPTHS = 12
"""As many rows as the terminal and Markdown show."""
MAX_CELLS = 250_000


def artifacts(runs: RoutingCounts, evidence: RoutingAffinityEvidence) -> dict[str, Artifact]:
    experts = evidence.model_dump_json(include={"categories", "experts"}).encode() + b"\n"
    stats = {f"stats/{name}": write for name, write in stats_files(runs).items()}
    return {"experts.json": experts, "dashboard/experts.json": _for_colibri(evidence), **stats}


def _for_colibri(evidence: RoutingAffinityEvidence) -> bytes:
    """As its dashboard fetches /experts.json. It looks only at how `label` starts."""
    keyed = {}
    for expert in evidence.experts:
        used = {topic: share for topic, share in expert.p.items() if share > 0}
        keyed[_name(expert)] = {
            "affinity": {topic: round(share, 4) for topic, share in used.items()},
            "entropy": round(sum(share * math.log2(1 / share) for share in used.values()), 2),
            "top": expert.top_topic,
            "label": f"specialist: {expert.top_topic}" if expert.spec >= STRONG else "generalist",
        }
    return json.dumps({"categories": evidence.categories, "experts": keyed}).encode() + b"\n"


def _name(expert: Expert) -> str:
    return f"{expert.layer}:{expert.expert}"


def exhibits(evidence: RoutingAffinityEvidence, alpha: float) -> list[Exhibit]:
    experts, layers = evidence.experts, evidence.by_layer
    if not experts:
        return []
    leading = experts[:EXPERTS_IN_MAP]
    accuracy, chance = evidence.leave_one_out_accuracy, evidence.chance_accuracy
    by_layer = Series(name="spec", x=[x.layer for x in layers], y=[x.mean_spec for x in layers])
    return [
        Table(
            title="Most specialised experts",
            columns=["layer", "expert", "top topic", "spec", "lift", "fired", "q"],
            rows=[
                [
                    *(e.layer, e.expert, excerpt(e.top_topic, 18)),
                    *(e.spec, e.top_lift, e.reliability, rounded_up(e.q_value)),
                ]
                for e in experts[:EXPERTS_IN_TABLE]
            ],
        ),
        _owned(evidence, alpha),
        _depth_profile(experts, alpha),
        *_most_salient(experts),
        Table(
            title="Naming a held-out run's topic from its experts",
            columns=["runs", "topics", "accuracy", "chance"],
            rows=[[evidence.num_runs, len(evidence.categories), accuracy, chance]],
        ),
        *_map(experts),
        Heatmap(
            title="Topics of the most specialised experts (p)",
            x_label="topic",
            y_label="layer:expert",
            columns=evidence.categories,
            rows=list(map(_name, leading)),
            values=[[round(share, 4) for share in e.p.values()] for e in leading],
        ),
        Curves(
            title="Mean specialisation by layer", x_label="layer", y_label="spec", series=[by_layer]
        ),
    ]


def _owned(evidence: RoutingAffinityEvidence, alpha: float) -> Table:
    own: dict[str, list[Expert]] = {topic: [] for topic in evidence.categories}
    for expert in evidence.experts:
        if expert.q_value <= alpha:
            own[expert.top_topic].append(expert)
    return Table(
        title="Experts that each topic owns",
        columns=["topic", "top of", f"q ≤ {alpha:g}", "strongest of those (layer:expert)"],
        rows=[
            [
                *(excerpt(topic, 18), evidence.experts_per_topic[topic], len(experts)),
                " ".join(map(_name, experts[:4])) or None,
            ]
            for topic, experts in sorted(own.items(), key=lambda pair: -len(pair[1]))
        ],
    )


def _depth_profile(experts: list[Expert], alpha: float) -> Table:
    layers = sorted({expert.layer for expert in experts})
    width = math.ceil(len(layers) / DEPTHS)
    band = {layer: index // width for index, layer in enumerate(layers)}
    bands: dict[int, list[Expert]] = defaultdict(list)
    for expert in sorted(experts, key=lambda expert: expert.layer):
        bands[band[expert.layer]].append(expert)
    return Table(
        title="Specialisation by depth",
        columns=["layers", "experts", "mean spec", f"q ≤ {alpha:g}"],
        rows=[
            [
                *(count_range((own[0].layer, own[-1].layer)), len(own)),
                *(sum(e.spec for e in own) / len(own), sum(e.q_value <= alpha for e in own)),
            ]
            for own in bands.values()
        ],
    )


def _most_salient(experts: list[Expert]) -> list[Table]:
    if experts[0].saliency is None:
        return []
    rows: list[list[str | int | float | None]] = [
        [e.layer, e.expert, e.total, e.mean_gate, e.saliency, excerpt(e.top_topic, 18)]
        for e in sorted(experts, key=lambda expert: -(expert.saliency or 0))[:EXPERTS_IN_TABLE]
    ]
    columns = ["layer", "expert", "selected", "mean gate", "saliency", "top topic"]
    return [
        Table(title="Experts with most of their layer's gate weight", columns=columns, rows=rows)
    ]


def _map(experts: list[Expert]) -> list[Heatmap]:
    """None where layers share so few expert numbers that the grid would be vast and empty."""
    spec = {(e.layer, e.expert): round(e.spec, 4) for e in experts}
    layers, numbers = sorted({e.layer for e in experts}), sorted({e.expert for e in experts})
    if len(layers) * len(numbers) > MAX_CELLS:
        return []
    return [
        Heatmap(
            title="Specialisation of each expert (blank: dropped)",
            x_label="expert",
            y_label="layer",
            columns=[str(number) for number in numbers],
            rows=[str(layer) for layer in layers],
            values=[[spec.get((layer, number)) for number in numbers] for layer in layers],
        )
    ]
