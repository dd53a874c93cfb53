"""The one pass over the activations: sums for each latent, and a sparse record of who fired.

The record lies in temporary files. Nothing of size tokens × latents is ever dense or in memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array, vstack

from sway.models.sae.activations import SaeActivations
from sway.models.sae.arrays import on_disk
from sway.probes.sae.hierarchy import metrics
from sway.probes.sae.hierarchy.metrics import Totals
from sway.probes.sae.hierarchy.rules import Rules
from sway.stats.arrays import Floats, Ints

CHUNK_ENTRIES = 2**21
_GATHERED_CELLS = 2**17
_MEDIAN_SAMPLE = 2048


@dataclass(frozen=True)
class Chunk:
    """One block's latents on consecutive tokens. Columns count from the block's start."""

    start: int
    by_token: csr_array
    """1 where a latent fires."""
    fired: csc_array
    energy: csc_array
    """The squared activation, whether or not it counts as firing."""
    gain: csc_array


@dataclass(frozen=True)
class Block:
    latents: range
    chunks: list[Chunk]

    def strongest(self, latent: int, count: int) -> tuple[Ints, Floats]:
        """The tokens on which a latent of this block is most active, and its activations there."""
        at = latent - self.latents.start
        parts = [(c, slice(c.energy.indptr[at], c.energy.indptr[at + 1])) for c in self.chunks]
        tokens = np.concatenate(
            [c.energy.indices[own].astype(np.intp) + c.start for c, own in parts]
        )
        energy = np.concatenate([chunk.energy.data[own] for chunk, own in parts])
        best = np.argsort(-energy, kind="stable")[:count]
        return tokens[best], np.sqrt(energy[best])

    def tokens_of(self, latent: int) -> Ints:
        """The tokens on which a latent of this block fires, ascending."""
        at = latent - self.latents.start
        spans = ((chunk.start, chunk.fired.indices, chunk.fired.indptr) for chunk in self.chunks)
        return np.concatenate(
            [rows[ends[at] : ends[at + 1]].astype(np.intp) + start for start, rows, ends in spans]
        )


@dataclass(frozen=True)
class FiringRecord:
    totals: Totals
    blocks: list[Block]
    rest: NDArray[np.bool_]
    """The tokens whose ids are not among the commonest."""

    def block_of(self, latent: int) -> Block:
        return next(block for block in self.blocks if latent < block.latents.stop)

    def tokens_of(self, latent: int) -> Ints:
        return self.block_of(latent).tokens_of(latent)


def gather(source: SaeActivations, widths: Sequence[int], rules: Rules) -> FiringRecord:
    size = len(source.w_dec)
    rest = metrics.rest_tokens(source.token_ids, rules.frequent_mass)
    blocks = [Block(range(low, high), []) for low, high in pairwise([0, *widths])]
    sums = {name: np.zeros(size) for name in ("count", "rest_count", "energy", "gain", "error")}
    origin = source.resid[0].astype(np.float64)  # variation is summed about one row, for precision
    offset, squares, errors = np.zeros(len(origin)), 0.0, np.empty(len(rest))
    norms = np.square(source.w_dec, dtype=np.float64).sum(axis=1)
    held: list[tuple[csr_array, Floats]] = []
    start = kept = 0
    for latents in source.latents():
        tokens = slice(start, start := start + latents.shape[0])
        x = source.resid[tokens]
        error = x - (latents @ source.w_dec + source.b_dec)
        squared = np.square(error, dtype=np.float64).sum(axis=1)
        rows = np.repeat(np.arange(len(x)), np.diff(latents.indptr))
        columns, values = latents.indices, latents.data.astype(np.float64)
        along = _dots(error, rows, source.w_dec, columns)
        gain = metrics.ablation_gain(values, along, norms[columns])
        fires = latents.data > rules.fire_threshold
        for name, weights in {
            "count": fires,
            "rest_count": fires & rest[tokens][rows],
            "energy": values**2,
            "gain": gain * fires,
            "error": squared[rows] * fires,
        }.items():
            sums[name] += np.bincount(columns, weights, size)
        shifted = x - origin
        offset += shifted.sum(axis=0)
        squares += np.square(shifted).sum()
        errors[tokens] = squared
        held.append((latents, gain))
        if sum(part.nnz for part, _ in held) >= CHUNK_ENTRIES:
            _keep(held, kept, blocks, rules)
            held, kept = [], start
    if held:
        _keep(held, kept, blocks, rules)
    stride = -(-start // _MEDIAN_SAMPLE)
    sample = source.resid[::stride].astype(np.float64)
    totals = Totals(
        tokens=start,
        squared_error=errors.sum(),
        variation=float(squares - offset @ offset / start),
        median_error=float(np.median(errors[::stride])),
        median_variation=float(np.median(np.square(sample - np.median(sample, 0)).sum(1))),
        **sums,
    )
    return FiringRecord(totals, blocks, rest)


def _dots(left: NDArray[Any], rows: Ints, right: NDArray[Any], columns: Ints) -> Floats:
    """`(left @ right.T)[rows, columns]`, without the rest of that product."""
    found = np.empty(len(rows))
    step = max(1, _GATHERED_CELLS // left.shape[1])
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        found[part] = np.einsum("nd,nd->n", left[rows[part]], right[columns[part]])
    return found


def _keep(
    held: list[tuple[csr_array, Floats]], start: int, blocks: list[Block], rules: Rules
) -> None:
    latents = vstack([part for part, _ in held], format="csr")
    structure = latents.indices, latents.indptr
    fired, energy, gain = (
        csr_array((data.astype(np.float64), *structure), shape=latents.shape).tocsc()
        for data in (
            latents.data > rules.fire_threshold,
            np.square(latents.data, dtype=np.float64),
            np.concatenate([gain for _, gain in held]),
        )
    )
    fired.eliminate_zeros()
    chunks = []
    for block in blocks:
        span = slice(block.latents.start, block.latents.stop)
        own = [whole[:, span] for whole in (fired, energy, gain)]
        chunks.append(Chunk(start, own[0].tocsr(), *own))
        block.chunks.append(chunks[-1])
    _move_to_disk(chunks)


def _move_to_disk(chunks: list[Chunk]) -> None:
    """Equal arrays are stored once: the 1s that mark firings, and energy's and gain's indices."""
    marks = [matrix for chunk in chunks for matrix in (chunk.by_token, chunk.fired)]
    # Each array, and the matrices that read it, or as much of it as they hold, under some name.
    stored: list[tuple[NDArray[Any], str, list[Any]]] = [
        (np.ones(max(matrix.nnz for matrix in marks)), "data", marks)
    ]
    for chunk in chunks:
        stored += [(matrix.data, "data", [matrix]) for matrix in (chunk.energy, chunk.gain)]
        for alike in ([chunk.by_token], [chunk.fired], [chunk.energy, chunk.gain]):
            stored += [(getattr(alike[0], name), name, alike) for name in ("indices", "indptr")]
    space, at = on_disk((sum(array.nbytes + 8 for array, *_ in stored),), np.uint8), 0
    for array, name, readers in stored:
        part = space[at : at + array.nbytes]
        part.view(array.dtype)[:] = array
        for matrix in readers:
            size = len(getattr(matrix, name)) * array.itemsize
            # Through a buffer, because SciPy copies any small view of a large array at every use.
            setattr(matrix, name, np.frombuffer(part[:size].data, array.dtype)[:])
        at += -(-array.nbytes // 8) * 8
