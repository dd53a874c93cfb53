"""Expert counts for each run, in one form whether they were recorded live or read from files."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sway.models.requests import Columns
from sway.stats.arrays import Floats, Ints, codes, stable_hash
from sway.suite.items import Item, Items

NO_COINCIDENCE = 32
"""Runs that agree on the counts of this many experts, and on all others, are copies."""


@dataclass(frozen=True)
class Recording:
    file: str
    """The name of its stats file."""
    topic: str
    id: str | None = None
    """The prompt that it came from, where that is known."""
    group: str | None = None
    """Runs that share a group count as one observation."""


@dataclass(frozen=True, eq=False)
class RoutingCounts:
    """Runs by topic and index, and the experts that fired in any, by layer and number."""

    recordings: Sequence[Recording]
    layers: Ints
    experts: Ints
    counts: Ints
    """[runs, experts]."""
    gates: Floats | None = None
    """The same with each selection weighted by its gate. Engines' files do not hold them."""

    def name(self, index: int) -> str:
        """A run as its owner can find it: a live run has no file until it is saved."""
        run = self.recordings[index]
        return run.file if run.id is None else f"{run.file} (prompt {run.id})"

    @cached_property
    def topics(self) -> list[str]:
        return list(dict.fromkeys(run.topic for run in self.recordings))

    @cached_property
    def labels(self) -> Ints:
        return codes(run.topic for run in self.recordings)

    @cached_property
    def groups(self) -> Ints:
        numbered = enumerate(self.recordings)
        return codes(index if run.group is None else run.group for index, run in numbered)

    @cached_property
    def originals(self) -> Ints:
        """For each run, the first that has exactly its counts."""
        first: dict[bytes, int] = {}
        hashes = (hashlib.sha1(row.tobytes(), usedforsecurity=False) for row in self.counts)
        return np.array([first.setdefault(h.digest(), index) for index, h in enumerate(hashes)])

    @cached_property
    def units(self) -> Ints:
        """Runs that share a group are one unit. So are copies, as greedy decoding gives them."""
        units = self.groups.copy()
        for copy in np.flatnonzero(self.originals != np.arange(len(units))):
            if np.count_nonzero(self.counts[copy]) >= NO_COINCIDENCE:
                units[units == units[copy]] = units[self.originals[copy]]
        return codes(units.tolist())

    @cached_property
    def paired(self) -> bool:
        """Whether most units hold several topics, as do the translations of one prompt."""
        pairs = np.unique(np.column_stack([self.units, self.labels]), axis=0)
        return bool((np.bincount(pairs[:, 0]) > 1).mean() > 0.5)

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(repr(self.topics).encode())
        for array in (self.labels, self.units, self.layers, self.experts, self.counts):
            digest.update(np.ascontiguousarray(array, dtype="<i8").data)
        return digest.hexdigest()


def stem(file: str) -> str:
    """Without the endings of a stats file, one of which holds an underscore."""
    return re.sub(r"(\.txt|\.coli_usage)+$", "", file, flags=re.IGNORECASE)


def in_order(run: Recording) -> tuple[str, int, str]:
    """Sorts by topic, and then by index as a number."""
    index = stem(run.file).rpartition("_")[2]
    return run.topic, len(index), index


def live_runs(items: Items[Item], columns: Columns) -> RoutingCounts:
    """Each item as a run, from the columns of `ExpertCounts`."""
    seen: Counter[str] = Counter()
    shared = np.bincount(items.units) > 1
    runs = []
    topics = [str(item.topic) for item in items]
    stems = _stems(set(topics))
    for topic, name, unit in zip(topics, items.ids, items.units.tolist(), strict=True):
        group = str(unit) if shared[unit] else None
        runs.append(Recording(f"{stems[topic]}_{seen[topic]}.txt", topic, name, group))
        seen[topic] += 1
    order = sorted(range(len(runs)), key=lambda index: in_order(runs[index]))
    layer, expert = np.nonzero(columns["counts"].any(0))
    counts = columns["counts"][order][:, layer, expert].astype(np.intp, order="C")
    gates = columns["gates"][order][:, layer, expert].astype(float) if "gates" in columns else None
    layers = columns["layers"][0][layer]
    return RoutingCounts([runs[i] for i in order], layers, expert, counts, gates)


def _stems(topics: set[str]) -> dict[str, str]:
    """Each topic as the start of a file name: itself, unless some file system would object."""
    folded = Counter(topic.casefold() for topic in topics)
    stems = {}
    for topic in topics:
        safe = re.sub(r"[^\w &+-]", "-", topic)[:50]
        plain = safe == topic and folded[topic.casefold()] == 1
        stems[topic] = topic if plain else f"{safe}-{stable_hash(topic) % 16**6:06x}"
    return stems
