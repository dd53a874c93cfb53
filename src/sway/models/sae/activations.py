"""Tokens' activations together with an SAE's latents: from a file, or from an encoder."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sway.errors import InputError, listing, plural, quoted
from sway.models.sae.arrays import ArrayFile, on_disk, row_slices
from sway.stats.arrays import Ints

if TYPE_CHECKING:
    from sway.models.sae.dictionary import Dictionary

_CSR = ("latents_data", "latents_indices", "latents_indptr")


@dataclass(frozen=True, kw_only=True)
class SaeActivations:
    resid: NDArray[Any]
    """[tokens, width]: what the SAE read. It may lie on disk."""
    token_ids: Ints
    doc_ids: Ints | None = None
    """The text that each token is from, counting from 0."""
    w_dec: NDArray[Any]
    b_dec: NDArray[Any]
    latents: Callable[[], Iterator[csr_array]]
    """Streams the latents of consecutive chunks of tokens."""
    accelerator: str | None = None
    """The torch device that the SAE is on, unless that is the CPU."""


def encoded(
    dictionary: "Dictionary", normalised: NDArray[Any], token_ids: Ints, doc_ids: Ints | None
) -> SaeActivations:
    def latents() -> Iterator[csr_array]:
        for part in row_slices(len(normalised), dictionary.size):
            dense = dictionary.latents(dictionary.tensor(normalised[part]))
            at = dense.nonzero(as_tuple=True)
            rows, columns = (index.cpu().numpy().astype(np.int32) for index in at)
            yield csr_array((dense[at].cpu().numpy(), (rows, columns)), shape=tuple(dense.shape))

    return SaeActivations(
        resid=normalised,
        token_ids=token_ids,
        doc_ids=doc_ids,
        w_dec=dictionary.w_dec.cpu().numpy(),
        b_dec=dictionary.b_dec.cpu().numpy(),
        latents=latents,
        accelerator=None if dictionary.w_dec.is_cpu else str(dictionary.w_dec.device),
    )


def open_activations(path: str) -> ArrayFile:
    """The file, once the names and shapes of its arrays are found to agree."""
    file = ArrayFile(Path(path))
    shapes = file.shapes
    sparse = "latents" not in shapes and any(name in shapes for name in _CSR)
    needed = ("resid", "w_dec", "token_ids", *(_CSR if sparse else ("latents",)))
    if missing := [f'"{name}"' for name in needed if name not in shapes]:
        raise InputError(
            f"{path}: it lacks {listing(missing, 6)}, and holds {listing(shapes, 9)}. "
            "Save the arrays under those names."
        )
    if len(shapes["resid"]) != 2 or len(shapes["w_dec"]) != 2 or 0 in shapes["resid"]:
        raise InputError(
            f'{path}: "resid" is {list(shapes["resid"])} and "w_dec" is {list(shapes["w_dec"])}. '
            "Save them as [tokens, width] and [latents, width], with at least one token."
        )
    (tokens, width), size = shapes["resid"], shapes["w_dec"][0]
    if shapes["w_dec"][0] == width != shapes["w_dec"][1]:
        raise InputError(
            f'{path}: "w_dec" is {list(shapes["w_dec"])}, beside a "resid" of {[tokens, width]}. '
            "Transpose it, to [latents, width]."
        )
    expected = {
        "w_dec": ((size, width), "latents, width"),
        "b_dec": ((width,), "width"),
        "latents": ((tokens, size), "tokens, latents"),
        "token_ids": ((tokens,), "tokens"),
        "doc_ids": ((tokens,), "tokens"),
        "latents_indptr": ((tokens + 1,), "tokens + 1"),
    }
    problems = [
        f'{path}: "{name}" is {list(shapes[name])}, beside a "resid" of {[tokens, width]} and a '
        f'"w_dec" of {list(shapes["w_dec"])}. Save it as [{axes}].'
        for name, (shape, axes) in expected.items()
        if shapes.get(name, shape) != shape
    ]
    if problems:
        raise InputError(*problems)
    return file


def read_activations(path: str, note: Callable[[str], None]) -> SaeActivations:
    file = open_activations(path)
    known = {"resid", "w_dec", "b_dec", "token_ids", "doc_ids", "latents", *_CSR}
    if unused := sorted(file.shapes.keys() - known):
        note(f"{file.path.name}: sway does not read {listing(map(quoted, unused))}.")
    (tokens, width), w_dec = file.shapes["resid"], file.read("w_dec")
    dtype = np.float64 if w_dec.dtype == np.float64 else np.float32
    token_ids = _whole(file, "token_ids")
    keep = _content(file, token_ids, note)
    documents = file.read("doc_ids") if "doc_ids" in file.shapes else None

    resid, at = on_disk((int(keep.sum()), width), dtype), 0
    parts = row_slices(tokens, width)
    for part, rows in zip(parts, file.rows("resid", parts), strict=True):
        kept = rows[keep[part]]
        resid[at : at + len(kept)] = kept
        at += len(kept)

    def latents() -> Iterator[csr_array]:
        found: Iterator[csr_array]
        if "latents" in file.shapes:
            parts = row_slices(tokens, len(w_dec))
            found = (csr_array(rows.astype(dtype)) for rows in file.rows("latents", parts))
        else:
            parts = row_slices(tokens, 4 * width)
            found = _sparse_rows(file, parts, len(w_dec), dtype)
        for part, rows in zip(parts, found, strict=True):
            yield rows[np.flatnonzero(keep[part])]

    return SaeActivations(
        resid=resid,
        token_ids=token_ids[keep],
        doc_ids=None if documents is None else np.unique(documents[keep], return_inverse=True)[1],
        w_dec=w_dec.astype(dtype),
        b_dec=(file.read("b_dec") if "b_dec" in file.shapes else np.zeros(width)).astype(dtype),
        latents=latents,
    )


def _content(file: ArrayFile, token_ids: Ints, note: Callable[[str], None]) -> NDArray[np.bool_]:
    """The rows that are neither padding (a negative id) nor a BOS token."""
    keep = token_ids >= 0
    if "doc_ids" in file.shapes:
        rows = np.flatnonzero(keep)
        firsts = rows[np.unique(file.read("doc_ids")[rows], return_index=True)[1]]
        if len(firsts) > 1 and len(np.unique(token_ids[firsts])) == 1:  # one id opens them all
            keep[firsts] = False
    if not keep.any():
        raise InputError(f'{file.path}: every row is padding or a BOS token. Check "token_ids".')
    if not keep.all():
        note(f"{file.path.name}: left out {plural(int((~keep).sum()), 'row')} of padding or BOS.")
    return keep


def _sparse_rows(file: ArrayFile, parts: list[slice], size: int, dtype: Any) -> Iterator[csr_array]:
    indptr = _whole(file, "latents_indptr")
    damaged = InputError(
        f"{file.path}: {listing(_CSR)} are not a CSR matrix of {size:,} columns. Save the data, "
        "indices and indptr of a scipy.sparse.csr_array with a row for each token."
    )
    lengths = {file.shapes[name] for name in _CSR[:2]}
    if indptr[0] or (np.diff(indptr) < 0).any() or lengths != {(indptr[-1],)}:
        raise damaged
    spans = [slice(int(indptr[part.start]), int(indptr[part.stop])) for part in parts]
    filled = [span for span in spans if span.stop > span.start]
    entries = zip(*(file.rows(name, filled) for name in _CSR[:2]), strict=True)
    for part, span in zip(parts, spans, strict=True):
        data, indices = next(entries) if span.stop > span.start else (np.zeros(0, int),) * 2
        if indices.dtype.kind not in "iu" or ((indices < 0) | (indices >= size)).any():
            raise damaged
        own = (indptr[part.start : part.stop + 1] - span.start).astype(np.int32)
        rows = csr_array((data.astype(dtype), indices.astype(np.int32), own), (len(own) - 1, size))
        rows.sum_duplicates()
        yield rows


def _whole(file: ArrayFile, name: str) -> Ints:
    values = file.read(name)
    if (values != np.round(values)).any():
        raise InputError(f'{file.path}: "{name}" holds fractions. Save it as integers.')
    return values.astype(np.intp)
