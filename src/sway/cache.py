"""Finished work on disk, under keys made of content.

Each entry is one checksummed file, put in place by a rename. So runs can share the cache, anyone
can delete it at any time, and a damaged entry is only a miss.
"""

import contextlib
import hashlib
import io
import json
import os
import re
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from numpy.typing import NDArray

from sway.events import Events

SECTIONS = ("results", "measurements", "nulls", "embeddings", "hashes")
WRITE_FAILED = "Could not write to the cache"
_CHECKSUM_BYTES = 32
_OURS = re.compile(r"[0-9a-f]{64}|[0-9a-f]{32}\.tmp")


def cache_folder() -> Path:
    return Path(os.environ.get("SWAY_CACHE_DIR") or platformdirs.user_cache_path("sway"))


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class Cache:
    """With no folder, it holds nothing."""

    def __init__(self, folder: Path | None, events: Events) -> None:
        self._folder = folder
        self._events = events
        self._writable = True

    @property
    def enabled(self) -> bool:
        return self._folder is not None

    def get(self, section: str, key: str) -> bytes | None:
        if self._folder is None:
            return None
        try:
            data = (self._folder / section / key[:2] / key).read_bytes()
        except OSError:
            return None
        content = data[_CHECKSUM_BYTES:]
        return content if data[:_CHECKSUM_BYTES] == _checksum(key, content) else None

    def put(self, section: str, key: str, content: bytes) -> None:
        if self._folder is None or not self._writable:
            return
        path = self._folder / section / key[:2] / key
        draft = path.with_name(f"{uuid.uuid4().hex}.tmp")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(_checksum(key, content) + content)
            draft.replace(path)
        except OSError as error:
            with contextlib.suppress(OSError):
                draft.unlink()
            self._writable = isinstance(error, FileNotFoundError)  # it was just cleared
            self._events.note(
                f"{WRITE_FAILED} at {self._folder} ({error.strerror}), so some work "
                "is not saved. Set SWAY_CACHE_DIR to a folder with room."
            )

    def get_arrays(self, section: str, key: str) -> dict[str, NDArray[Any]] | None:
        content = self.get(section, key)
        return None if content is None else dict(np.load(io.BytesIO(content), allow_pickle=False))

    def put_arrays(self, section: str, key: str, arrays: Mapping[str, NDArray[Any]]) -> None:
        if self.enabled:
            content = io.BytesIO()
            np.savez(content, allow_pickle=False, **arrays)
            self.put(section, key, content.getvalue())


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def entries(folder: Path, section: str) -> list[Path]:
    """A section's files, and none but ours: SWAY_CACHE_DIR may be a folder that holds more."""
    return [path for path in (folder / section).glob("??/*") if _OURS.fullmatch(path.name)]
