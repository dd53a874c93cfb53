"""Chains given as SAE files."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sway.errors import InputError
from sway.models.sae.layouts import locate
from sway.probes.sae.drift.cells import ARMS, Chains, Step, matched_cosine
from sway.probes.sae.drift.evidence import Layer

Paths = Sequence[Sequence[str]]


def check_chains(real: Paths, null: Paths) -> None:
    """What their configurations alone show."""
    problems = []
    size = locate(real[0][0]).size
    owners: dict[tuple[str, object], int] = {}
    for arm, chains in zip(ARMS, (real, null), strict=True):
        for index, chain in enumerate(chains):
            for step, path in enumerate(chain):
                saved = locate(path)
                if saved.size != size:
                    problems.append(_mismatch(path, f"{saved.size:,} latents", real[0][0], size))
                if step and owners.setdefault((arm, saved.weights.resolve()), index) != index:
                    problems.append(
                        f"{path}: it is in two {arm} chains, which may share only step 0. "
                        "Train each chain with its own seed."
                    )
    if problems:
        raise InputError(*problems)


def read_chains(real: Paths, null: Paths, note: Callable[[str], None]) -> Chains:
    """A chain's place in its list is its seed. Only one step's decoders are held at a time."""
    from sway.models.sae.weights import load_decoder

    first = load_decoder(locate(real[0][0])).numpy()

    def decoder(path: str) -> NDArray[Any]:
        found = load_decoder(locate(path)).numpy()
        if found.shape != first.shape:
            width = f"width {found.shape[1]:,}"
            raise InputError(_mismatch(path, width, real[0][0], first.shape[1]))
        return first if np.array_equal(found, first) else found

    starts = {path: decoder(path) for path in {chain[0] for chain in (*real, *null)}}
    shared = all(matched_cosine(start, first) > 1 - 1e-4 for start in starts.values())
    if not shared:
        note("the chains start from different SAEs, so directions and latents are not compared")
    steps: dict[tuple[Layer, int], Step] = {}
    for number in range(1, max(map(len, (*real, *null)))):
        reached = [
            {str(seed): chain for seed, chain in enumerate(chains) if len(chain) > number}
            for chains in (real, null)
        ]
        now = [{seed: decoder(chain[number]) for seed, chain in arm.items()} for arm in reached]
        first_steps = [{seed: starts[chain[0]] for seed, chain in arm.items()} for arm in reached]
        steps[None, number] = Step.of(now[0], now[1], first_steps, shared=shared)
    return Chains(steps)


def _mismatch(path: str, has: str, other: str, expected: int) -> str:
    return (
        f"{path}: it has {has}, where {other} has {expected:,}. Rows are matched by index, so "
        "give SAEs that were warm-started from one another."
    )
