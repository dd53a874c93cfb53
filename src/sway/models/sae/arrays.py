"""Arrays too large to hold at once: read from files a chunk of rows at a time, or kept on disk."""

import math
import mmap
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from safetensors import safe_open

from sway.errors import InputError, first_line
from sway.models.bf16 import enable_bf16, without_bf16
from sway.models.sae import pickles

SUFFIXES = (".npz", ".safetensors", *pickles.SUFFIXES)

CELLS = 2**23
"""How many numbers a dense chunk of rows may hold."""


def row_slices(rows: int, width: int) -> list[slice]:
    step = max(1, CELLS // max(width, 1))
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def on_disk(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """An array in a temporary file, which goes when the array does."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    with tempfile.TemporaryFile() as file:
        try:  # Claim the space now: a full disk would otherwise kill the process on a later write.
            for start in range(0, size + 1, CELLS):
                file.write(bytes(min(CELLS, size + 1 - start)))
            file.flush()
        except OSError as error:
            raise InputError(
                f"{tempfile.gettempdir()}: no room for {size / 1e9:.1f} GB of activations "
                f"({error.strerror}). Set TMPDIR to a larger disk, or use fewer tokens."
            ) from None
        return np.ndarray(shape, dtype, mmap.mmap(file.fileno(), size + 1))


class ArrayFile:
    """An .npz, .safetensors or .pt file. Its arrays' names are taken in lower case."""

    def __init__(self, path: Path) -> None:
        self.path = path
        suffix = path.suffix.lower()
        if suffix not in SUFFIXES:
            raise InputError(f"{path}: this must be an .npz, .safetensors or .pt file. Name one.")
        self._zipped, self._tensors = suffix == ".npz", dict[str, Any]()
        shapes: dict[str, tuple[int, ...]] = {}
        with self._reading():
            if self._zipped:
                with zipfile.ZipFile(path) as archive:
                    for name in archive.namelist():
                        with archive.open(name) as member:
                            shapes[name.removesuffix(".npy")] = _header(member)[0]
            elif suffix == ".safetensors":
                with safe_open(path, "numpy") as file:
                    names = file.keys()
                    shapes = {n: tuple(file.get_slice(n).get_shape()) for n in names}
            else:
                self._tensors = _with_csr_parts(pickles.read_pickle(path)[0])
                shapes = {name: tuple(tensor.shape) for name, tensor in self._tensors.items()}
        self._names = {name.lower(): name for name in shapes}
        self.shapes = {name: shapes[own] for name, own in self._names.items()}

    def read(self, name: str) -> NDArray[Any]:
        with self._reading():
            if self._zipped:
                with np.load(self.path, allow_pickle=False) as archive:
                    return self._numbers(name, archive[self._names[name.lower()]])
        return next(self.rows(name, [slice(None)]))

    def rows(self, name: str, parts: list[slice]) -> Iterator[NDArray[Any]]:
        """Consecutive chunks of an array's rows, from its first."""
        read = self._unzip if self._zipped else self._unpickled if self._tensors else self._slice
        with self._reading():
            for part in read(self._names[name], parts):
                yield self._numbers(name, part)

    def _unpickled(self, name: str, parts: list[slice]) -> Iterator[NDArray[Any]]:
        tensor = self._tensors[name].detach()
        for part in parts:
            narrow = tensor.is_floating_point() and tensor.element_size() < 4
            yield (tensor[part].float() if narrow else tensor[part]).numpy()

    def _unzip(self, name: str, parts: list[slice]) -> Iterator[NDArray[Any]]:
        with zipfile.ZipFile(self.path) as archive, archive.open(f"{name}.npy") as member:
            shape, by_column, dtype = _header(member)
            whole = self.read(name) if by_column or dtype.hasobject else None
            for part in parts:
                size = (part.stop - part.start) * math.prod(shape[1:]) * dtype.itemsize
                if whole is None:
                    yield np.frombuffer(member.read(size), dtype).reshape(-1, *shape[1:])
                else:
                    yield whole[part]

    def _slice(self, name: str, parts: list[slice]) -> Iterator[NDArray[Any]]:
        with safe_open(self.path, "numpy") as file:
            enable_bf16(file.get_slice(name).get_dtype())
            for part in parts:
                whole = part.stop is None
                yield without_bf16(file.get_tensor(name) if whole else file.get_slice(name)[part])

    def _numbers(self, name: str, array: NDArray[Any]) -> NDArray[Any]:
        if array.dtype.kind not in "biuf":
            raise InputError(f'{self.path}: "{name}" holds {array.dtype}. Save it as numbers.')
        if not np.isfinite(array).all():
            raise InputError(f'{self.path}: "{name}" holds NaN or infinity. Save it again in fp32.')
        return array

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (InputError, MemoryError):
            raise
        except Exception as error:
            raise InputError(
                f"{self.path}: cannot read it: {first_line(error)}. Check that it is complete, "
                "and holds only plain arrays."
            ) from error


def _with_csr_parts(tensors: dict[str, Any]) -> dict[str, Any]:
    """A sparse tensor becomes the three arrays by which the other formats hold one."""
    found: dict[str, Any] = {}
    for name, tensor in tensors.items():
        if tensor.is_sparse or tensor.is_sparse_csr:
            with warnings.catch_warnings(action="ignore"):  # that CSR tensors are in beta
                csr = tensor.to_sparse_csr()
            parts = csr.values(), csr.col_indices(), csr.crow_indices()
            found |= zip((f"{name}_{n}" for n in ("data", "indices", "indptr")), parts, strict=True)
        else:
            found[name] = tensor
    return found


def _header(member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    if np.lib.format.read_magic(member) == (1, 0):
        return np.lib.format.read_array_header_1_0(member)
    return np.lib.format.read_array_header_2_0(member)
