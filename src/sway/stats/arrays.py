"""Array types, seeded generators and the coding of sampling units."""

import hashlib
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]


def codes(labels: Iterable[Hashable]) -> Ints:
    """Number the distinct labels from 0, in order of first appearance."""
    seen: dict[Hashable, int] = {}
    return np.array([seen.setdefault(label, len(seen)) for label in labels], dtype=np.intp)


def group_means(values: NDArray[Any], groups: Ints) -> Floats:
    return np.bincount(groups, values) / np.bincount(groups)


def effective_units(units: Ints) -> float:
    """Kish's count: so many units of one size would tell as much about a mean over the items."""
    sizes = np.unique(units, return_counts=True)[1].astype(float)
    return float(sizes.sum() ** 2 / (sizes @ sizes))


def objects(values: Iterable[object]) -> NDArray[np.object_]:
    """A column of texts, or of arrays of any lengths."""
    return np.fromiter(values, dtype=object)


def shared_start(one: Sequence[object], other: Sequence[object]) -> int:
    """How many elements two sequences have in common at their start."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))


def stable_hash(*parts: object) -> int:
    """A 64-bit hash that is the same in every process, unlike `hash`."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest())


def generator(*parts: object) -> np.random.Generator:
    """A generator named by a seed and a purpose, so that no two uses share a stream."""
    return np.random.default_rng(stable_hash(*parts))


def linked_codes(keys: Iterable[Hashable], links: Iterable[tuple[Hashable, Hashable]]) -> Ints:
    """As `codes`, where keys that a chain of links joins count as one."""
    parent: dict[Hashable, Hashable] = {}

    def root(key: Hashable) -> Hashable:
        while (up := parent.setdefault(key, key)) != key:
            parent[key] = parent[up]
            key = up
        return key

    for one, other in links:
        parent[root(one)] = root(other)
    return codes(root(key) for key in keys)
