"""A seeded sample that can grow, so that a large file is scored only as far as a verdict needs."""

import numpy as np

from sway.stats.arrays import stable_hash
from sway.suite.items import Item, Items


def doubling_parts(
    items: Items[Item], least_items: int, least_units: int, seed: int
) -> list[Items[Item]]:
    """All the items, in parts of whole units. The first few parts are always a random sample,
    which each further part doubles. The order of the file plays no part in the choice."""
    units: dict[int, list[int]] = {}
    for row, unit in enumerate(items.units.tolist()):
        units.setdefault(unit, []).append(row)
    drawn = sorted(
        units.values(),
        key=lambda rows: stable_hash(seed, "part", min(items.content_hashes[row] for row in rows)),
    )
    enough = int(np.searchsorted(np.cumsum([len(rows) for rows in drawn]), least_items)) + 1
    parts, start, end = [], 0, max(enough, least_units)
    while start < len(drawn):
        parts.append(items.take(sorted(row for rows in drawn[start:end] for row in rows)))
        start, end = end, 2 * end
    return parts
