"""Finished work on disk, under keys made of content.

Each entry is one checksummed file, put in place by a rename. So runs can share the cache, anyone
can delete it at any time, and a damaged entry is only a miss. An entry's time is when it was
last used.
"""

import hashlib
import io
import json
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from numpy.typing import NDArray

from sway.errors import InputError, quoted
from sway.events import Events
from sway.files import replacing
from sway.stats.arrays import objects

SECTIONS = ("results", "measurements", "nulls", "embeddings", "entailments", "scores", "hashes")
DEFAULT_SIZE = "10GB"
_CHECKSUM_BYTES = 32
_DRAFT_SECONDS = 3600
"""A newer draft may be one that another run is still writing."""
_ENDS = "ends of "
_OURS = re.compile(r"[0-9a-f]{64}|\.?[0-9a-f]{32}\.tmp")


def cache_folder() -> Path:
    return Path(os.environ.get("SWAY_CACHE_DIR") or platformdirs.user_cache_path("sway"))


def size_limit() -> int:
    """In bytes."""
    from pydantic import ByteSize, TypeAdapter, ValidationError

    given = os.environ.get("SWAY_CACHE_SIZE") or DEFAULT_SIZE
    with suppress(ValidationError):
        if re.fullmatch(r"\s*\d*\.?\d+\s*[a-zA-Z]*\s*", given):  # pydantic would read 1,5GB as 1
            return int(
                TypeAdapter(ByteSize).validate_python(re.sub(r"(?i)(?<=[kmgt])$", "B", given))
            )
    raise InputError(f"SWAY_CACHE_SIZE is {quoted(given)}. Give a size such as 500MB or 2.5GB.")


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class Cache:
    """With no folder, it holds nothing."""

    def __init__(self, folder: Path | None, events: Events) -> None:
        self._folder = folder
        self._events = events
        self._writable = True
        self._limit = size_limit() if folder else 0
        self._written: list[Path] = []
        self._bytes_since_trim = 0

    @property
    def enabled(self) -> bool:
        return self._folder is not None

    def get(self, section: str, key: str) -> bytes | None:
        if self._folder is None:
            return None
        try:
            data = (path := self._folder / section / key[:2] / key).read_bytes()
        except OSError:
            return None
        with suppress(OSError):
            os.utime(path)
        content = data[_CHECKSUM_BYTES:]
        return content if data[:_CHECKSUM_BYTES] == _checksum(key, content) else None

    def put(self, section: str, key: str, content: bytes) -> None:
        if self._folder is None or not self._writable or len(content) > self._limit:
            return
        try:
            with replacing(path := self._folder / section / key[:2] / key) as file:
                file.writelines((_checksum(key, content), content))
        except OSError as error:
            self._writable = isinstance(error, FileNotFoundError)  # it was just cleared
            self._events.note_on_run(
                f"Could not write to the cache at {self._folder} ({error.strerror}), so some work "
                "is not saved. Set SWAY_CACHE_DIR to a folder with room."
            )
            return
        self._written.append(path)
        self._bytes_since_trim += _CHECKSUM_BYTES + len(content)
        if self._bytes_since_trim > self._limit / 10:
            self.trim()

    def trim(self) -> None:
        """It looks at every entry, and so does nothing unless this has added some."""
        if self._folder and self._bytes_since_trim:
            self._bytes_since_trim = 0
            trim(self._folder, self._limit)

    def take_back(self) -> None:
        """Delete all that was put through this object."""
        while self._written:
            with suppress(OSError):
                self._written.pop().unlink()

    def get_arrays(self, section: str, key: str) -> dict[str, NDArray[Any]] | None:
        content = self.get(section, key)
        if content is None:
            return None
        arrays = dict(np.load(io.BytesIO(content), allow_pickle=False))
        for name in [name for name in arrays if _ENDS + name in arrays]:
            whole = arrays[name] if arrays[name].ndim else arrays[name].item()[:-1]
            arrays[name] = objects(whole[a:b] for a, b in pairwise([0, *arrays.pop(_ENDS + name)]))
        return arrays

    def put_arrays(self, section: str, key: str, arrays: Mapping[str, NDArray[Any]]) -> None:
        """A column of texts or of arrays is stored end to end, so that nothing is pickled."""
        if not self.enabled:
            return
        flat, content = dict(arrays), io.BytesIO()
        for name, parts in ((n, list(a)) for n, a in arrays.items() if a.dtype == object):
            flat[_ENDS + name] = np.cumsum([len(part) for part in parts])
            is_text = all(isinstance(part, str) for part in parts)  # NumPy drops trailing NULs
            flat[name] = np.array("".join(parts) + ".") if is_text else np.concatenate(parts)
        np.savez(content, allow_pickle=False, **flat)
        self.put(section, key, content.getvalue())


def size_of(value: Any) -> int:
    """Roughly the bytes that arrays and tensors take, however they are nested."""
    if isinstance(value, dict) or is_dataclass(value):
        value = list((value if isinstance(value, dict) else vars(value)).values())
    if isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object):
        return 1 + sum(map(size_of, value))
    return 64 + int(getattr(value, "nbytes", 0))


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def entries(folder: Path, section: str) -> list[Path]:
    """A section's files, and none but ours: SWAY_CACHE_DIR may be a folder that holds more."""
    return [path for path in (folder / section).glob("??/*") if _OURS.fullmatch(path.name)]


def trim(folder: Path, limit: int) -> int:
    """Delete the least recently used entries until the rest fit. Returns how many went.

    It takes no lock: runs that trim at once choose the same entries, and a reader only misses.
    """
    found = []
    for section in SECTIONS:
        with suppress(OSError):  # a folder that has just gone
            for path in entries(folder, section):
                with suppress(OSError):
                    stat = path.stat()
                    if path.suffix != ".tmp" or stat.st_mtime < time.time() - _DRAFT_SECONDS:
                        found.append((stat.st_mtime_ns, stat.st_size, path))
    excess, deleted = sum(size for _, size, _ in found) - limit, 0
    for _, size, path in sorted(found) if excess > 0 else ():
        with suppress(OSError):  # one that cannot be deleted still takes its room
            path.unlink(missing_ok=True)
            excess, deleted = excess - size, deleted + 1
        if excess <= 0:
            break
    return deleted
