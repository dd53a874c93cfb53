"""The tables, pictures and tree of `hierarchy`."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from sway.errors import plural
from sway.probes.sae.hierarchy.evidence import STATUSES, Edge, HierarchyEvidence, Latent
from sway.probes.sae.hierarchy.reading import name, quotations
from sway.results.exhibits import Bars, Branch, Exhibit, Heatmap, Table, Tree
from sway.results.text import number

FAMILIES, BRANCHES, ROWS = 24, 10, 8
Read = Callable[[int], Latent]


def described_fit(found: HierarchyEvidence) -> str:
    typical = f"{number(found.median_nmse, 2)} at the median"
    return f"NMSE is {number(found.nmse, 2)} ({typical}) and L0 is {number(found.l0)}"


def exhibits(found: HierarchyEvidence, read: Read) -> list[Exhibit]:
    pairs = found.block_pairs
    names = [f"{pair.parents[1]} to {pair.children[1]}" for pair in pairs]
    ended = np.array([[pair.funnel[status] for status in STATUSES] for pair in pairs])
    left = ended.sum() - np.cumsum([0, *ended.sum(axis=0)[:-1]])
    return [
        Table(
            title=f"On {found.num_tokens:,} tokens: {described_fit(found)}",
            columns=["blocks", "live children", "edges", "real edges", "real children"],
            rows=[
                [name, p.live_children, p.funnel["edges"], p.funnel["real"], p.real_children]
                for name, p in zip(names, pairs, strict=True)
            ],
        ),
        *(table for table in _findings(found, read) if table.rows),
        _tree(found, read),
        Bars(
            title="Edges left after each cut",
            labels=["all edges", *(f"less {status}" for status in STATUSES[:-1])],
            values=left.tolist(),
        ),
        Heatmap(
            title="Edges by status",
            x_label="status",
            y_label="blocks",
            columns=list(STATUSES),
            rows=names,
            values=ended.tolist(),
        ),
        Table(
            title="Known limits",
            columns=["blind spot", "effect"],
            rows=[[name, effect] for name, effect in found.known_limits.items()],
        ),
    ]


def _findings(found: HierarchyEvidence, read: Read) -> Iterator[Table]:
    def named(*latents: int, width: int = 24) -> list[str]:
        return [name(read(latent), width) for latent in latents]

    real = sorted((e for e in found.edges if e.status == "real"), key=lambda e: -e.joint_count)
    yield Table(
        title="Commonest real edges, by label or by strongest tokens",
        columns=["parent", "child", "together", "coverage"],
        rows=[[*named(e.parent, e.child), e.joint_count, e.coverage] for e in real[:ROWS]],
    )
    yield Table(
        title=f"{plural(len(found.absorptions), 'absorption')}: it fires in its parent's place",
        columns=["parent", "child", "cosine", "coverage"],
        rows=[[*named(a.parent, a.child), a.cosine, a.coverage] for a in found.absorptions[:ROWS]],
    )
    yield Table(
        title=f"{plural(len(found.compositions), 'composition')}: the child is two latents at once",
        columns=["child", "one", "other", "explained"],
        rows=[
            [*named(c.child, *c.parents, width=14), c.explained] for c in found.compositions[:ROWS]
        ],
    )


def _tree(found: HierarchyEvidence, read: Read) -> Tree:
    """Each child once: under its nearest real parent, and among those the one that covers most."""
    real = [edge for edge in found.edges if edge.status == "real"]
    real.sort(key=lambda edge: (np.searchsorted(found.blocks, edge.parent, "right"), edge.coverage))
    above = {edge.child: edge for edge in real}
    below: dict[int, list[Edge]] = defaultdict(list)
    for edge in sorted(above.values(), key=lambda edge: -edge.joint_count):
        below[edge.parent].append(edge)

    def size(latent: int) -> int:
        return 1 + sum(size(edge.child) for edge in below.get(latent, ()))

    def branch(index: int) -> Branch:
        latent, own = read(index), below.get(index, [])
        with_parent = f", {above[index].coverage:.0%} with its parent" if index in above else ""
        return Branch(
            name=name(latent, 80),
            note=plural(latent.count, "token") + with_parent,
            examples=quotations(latent),
            children=[branch(edge.child) for edge in own[:BRANCHES]],
            more=max(0, len(own) - BRANCHES),
        )

    roots = sorted(below.keys() - above.keys(), key=lambda latent: (-size(latent), latent))
    return Tree(
        title="Families, largest first",
        roots=list(map(branch, roots[:FAMILIES])),
        more=max(0, len(roots) - FAMILIES),
    )
