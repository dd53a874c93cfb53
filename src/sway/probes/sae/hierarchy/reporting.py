"""Graded edges as evidence and artifacts."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sway.probes.sae.hierarchy import evidence, metrics
from sway.probes.sae.hierarchy.evidence import STATUSES, HierarchyEvidence, Parent
from sway.probes.sae.hierarchy.families import families
from sway.probes.sae.hierarchy.grading import Grading, Level
from sway.probes.sae.hierarchy.pairs import within
from sway.probes.sae.hierarchy.record import FiringRecord
from sway.probes.sae.hierarchy.rules import Rules
from sway.results.text import csv_text

MAX_LISTED = 10_000


def describe(
    record: FiringRecord, grading: Grading, rules: Rules, hook: str | None
) -> tuple[HierarchyEvidence, dict[str, bytes]]:
    """The evidence, and the artifacts that hold what it leaves out."""
    totals, graded = record.totals, grading.levels
    by_level = [_parents(level) for level in graded]
    parents = [parent for level in by_level for parent in level]
    superparents = sorted({latent for level in graded for latent in level.superparents.tolist()})
    contained, duplicates = _in_block(record, rules)
    edges = _edges(graded)
    found = HierarchyEvidence(
        num_tokens=totals.tokens,
        blocks=[block.latents.stop for block in record.blocks],
        hook=hook,
        nmse=metrics.nmse(totals),
        median_nmse=metrics.median_nmse(totals),
        l0=metrics.l0(totals),
        dead_share=float(np.mean(totals.count == 0)),
        block_pairs=[_block_pair(*both) for both in zip(graded, by_level, strict=True)],
        edges=[evidence.Edge(**row) for row in _rows(edges, rules, MAX_LISTED)],
        parents=parents,
        superparents=superparents,
        strict_superparents=[
            p for p in superparents if totals.count[p] / totals.tokens >= rules.superparent_rate
        ],
        split_parents=sorted({p.latent for p in parents if p.redundancy >= rules.split_redundancy}),
        renamed_parents=sorted(
            {p.latent for p in parents if p.top_energy_share >= rules.duplicate_share}
        ),
        duplicates=duplicates[:MAX_LISTED],
        in_block_edges=contained[:MAX_LISTED],
        known_limits=evidence.KNOWN_LIMITS,
        absorptions=sorted(grading.absorptions, key=lambda one: -one.cosine)[:MAX_LISTED],
        compositions=sorted(grading.compositions, key=lambda one: -one.explained)[:MAX_LISTED],
        least_cosine=grading.least_cosine,
    )
    related = [(*pair, "contains") for pair in contained] + [(*p, "duplicate") for p in duplicates]
    names = list(evidence.Edge.model_fields)
    return found, {
        "edges.csv": _csv(names, ([row[n] for n in names] for row in _rows(edges, rules, None))),
        "in_block.csv": _csv(["first", "second", "relation"], related),
    }


def _edges(graded: Sequence[Level]) -> dict[str, NDArray[Any]]:
    """A column for each field: the edges that got furthest first, and then by PMI."""
    parts = []
    for level in graded:
        edges, totals, rules, probes = level.edges, level.totals, level.rules, level.directions
        parent_gain, child_gain = metrics.gains(edges, totals)
        unprobed = np.full(len(edges), np.nan)
        part = {
            "parent": edges.parent,
            "child": edges.child,
            "status": level.statuses,
            "joint_count": edges.count.astype(int),
            "coverage": metrics.coverage(edges, totals),
            "forward_coverage": metrics.forward_coverage(edges, totals),
            "pmi": metrics.pmi(edges, totals, rules),
            "deviation": metrics.deviation(edges, totals, rules),
            "parent_gain": parent_gain,
            "child_gain": child_gain,
            "survival": metrics.survival(edges, totals, rules),
            "energy_share": metrics.energy_share(edges.energy, edges.parent, totals),
            "negative_share": metrics.negative_share(edges, totals),
            **{n: getattr(probes, n, unprobed) for n in ("sres", "parent_rank", "child_rank")},
            "within_text_z": level.within_texts.z if level.within_texts else unprobed,
        }
        parts.append(part)
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    order = np.lexsort((-columns["pmi"], -columns["status"]))
    return {name: column[order] for name, column in columns.items()}


def _rows(edges: dict[str, NDArray[Any]], rules: Rules, most: int | None) -> Iterator[Any]:
    for values in zip(*(column[:most].tolist() for column in edges.values()), strict=True):
        row: dict[str, Any] = {n: _known(v) for n, v in zip(edges, values, strict=True)}
        row |= {"status": STATUSES[row["status"]], "sres_pass": None}
        if row["sres"] is not None:
            ranks = {name: int(row[name]) for name in ("parent_rank", "child_rank")}
            row |= ranks | {"sres_pass": max(ranks.values()) < rules.sres_rank}
        yield row


def _parents(level: Level) -> list[Parent]:
    latents = level.parents.latents
    columns = families(level) | {
        "latent": np.array(latents),
        "out_degree": level.out_degrees,
        "firing_rate": level.totals.count[latents] / level.totals.tokens,
        "top_energy_share": level.top_shares,
    }
    return [
        Parent.model_validate(
            {name: _known(column[at].item()) for name, column in columns.items()}
            | {"children": (level.children.latents.start, level.children.latents.stop)}
        )
        for at in np.flatnonzero(columns["out_degree"])
    ]


def _block_pair(level: Level, parents: list[Parent]) -> evidence.BlockPair:
    above, below, cuts = level.parents.latents, level.children.latents, level.cuts
    ended = np.bincount(level.statuses, minlength=len(STATUSES)).tolist()
    testable = np.isfinite(metrics.survival(level.edges, level.totals, level.rules)).sum()
    names = evidence.Coverage.model_fields if parents else ()
    joint = {name: np.mean([getattr(parent, name) for parent in parents]) for name in names}
    return evidence.BlockPair(
        parents=(above.start, above.stop),
        children=(below.start, below.stop),
        live_children=level.live_children,
        real_children=len(level.children_with("real")),
        funnel={"edges": len(level.edges), **dict(zip(map(str, STATUSES), ended, strict=True))},
        dropped_low_joint=len(level.covered) - len(level.edges),
        pairs_without_pmi=len(above) * len(below) - level.sums.supported,
        frequency_driven_share=cuts["frequency"].sum() / testable if testable else None,
        chance_level_edges=int(cuts["chance"].sum()),
        degrees=evidence.Degrees(
            top1_share=metrics.top_share(level.out_degrees),
            multi_parent_fraction=metrics.multi_parent_share(level.in_degrees),
            gini=metrics.gini(level.out_degrees),
        ),
        joint_coverage=evidence.Coverage(**joint) if parents else None,
    )


def _in_block(record: FiringRecord, rules: Rules) -> list[list[tuple[int, int]]]:
    found: list[list[tuple[int, int]]] = [[], []]
    for block in record.blocks:
        pairs = within(record, block, rules)
        for listed, mask in zip(found, metrics.relations(pairs, record.totals, rules), strict=True):
            listed += zip(pairs.parent[mask].tolist(), pairs.child[mask].tolist(), strict=True)
    return found


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value


def _csv(header: list[str], rows: Iterable[Sequence[object]]) -> bytes:
    return csv_text(chain([header], rows)).encode()
