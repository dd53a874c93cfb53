"""Expert counts for each run, in one form whether they were recorded live or read from files."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sway.backends.lm.measurement import Columns
from sway.stats.arrays import Ints, codes, stable_hash
from sway.suite.items import Items
from sway.suite.rows import Item


@dataclass(frozen=True)
class Run:
    file: str
    """The name of its stats file."""
    topic: str
    id: str | None = None
    """The prompt that it came from, where that is known."""
    group: str | None = None
    """Runs that share a group count as one observation."""


@dataclass(frozen=True, eq=False)
class Runs:
    """Runs by topic and index, and the experts that fired in any, by layer and number."""

    runs: Sequence[Run]
    layers: Ints
    experts: Ints
    counts: Ints
    """[runs, experts]."""

    @cached_property
    def topics(self) -> list[str]:
        return list(dict.fromkeys(run.topic for run in self.runs))

    @cached_property
    def labels(self) -> Ints:
        return codes(run.topic for run in self.runs)

    @cached_property
    def units(self) -> Ints:
        return codes(index if r.group is None else r.group for index, r in enumerate(self.runs))

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(repr(self.topics).encode())
        for array in (self.labels, self.units, self.layers, self.experts, self.counts):
            digest.update(np.ascontiguousarray(array, dtype="<i8").data)
        return digest.hexdigest()


def in_order(run: Run) -> tuple[str, int, str]:
    """Sorts by topic, and then by index as a number."""
    index = run.file.rpartition("_")[2]
    return run.topic, len(index), index


def live_runs(items: Items[Item], columns: Columns) -> Runs:
    """Each item as a run, from the columns of `ExpertCounts`."""
    seen: Counter[str] = Counter()
    shared = np.bincount(items.units) > 1
    runs = []
    topics = [str(item.topic) for item in items]
    stems = _stems(set(topics))
    for topic, name, unit in zip(topics, items.ids, items.units.tolist(), strict=True):
        group = str(unit) if shared[unit] else None
        runs.append(Run(f"{stems[topic]}_{seen[topic]}.txt", topic, name, group))
        seen[topic] += 1
    order = sorted(range(len(runs)), key=lambda index: in_order(runs[index]))
    layer, expert = np.nonzero(columns["counts"].any(0))
    counts = columns["counts"][order][:, layer, expert].astype(np.intp, order="C")
    return Runs([runs[index] for index in order], columns["layers"][0][layer], expert, counts)


def _stems(topics: set[str]) -> dict[str, str]:
    """Each topic as the start of a file name: itself, unless some file system would object."""
    folded = Counter(topic.casefold() for topic in topics)
    stems = {}
    for topic in topics:
        safe = re.sub(r"[^\w &+-]", "-", topic)[:50]
        plain = safe == topic and folded[topic.casefold()] == 1
        stems[topic] = topic if plain else f"{safe}-{stable_hash(topic) % 16**6:06x}"
    return stems
