"""The files that probes make, on their way from a scratch folder to the probe's own."""

import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from sway.probes.base import Artifact
from sway.stats.arrays import stable_hash

Files = Mapping[str, bytes | Path | OSError | None]
"""A probe's artifacts. None stands for one that was not written, since nobody asked for it,
and an exception for one that could not be."""


def written(made: Artifact, name: str, scratch: str | None) -> bytes | Path | OSError | None:
    if not callable(made):
        return bytes(made)
    if scratch is None:
        return None
    try:
        Path(scratch).mkdir(parents=True, exist_ok=True)
        made(path := Path(tempfile.mkdtemp(dir=scratch), Path(name).name))
    except OSError as error:  # as on a full disk, which says nothing against the verdict
        return error
    path.stat()  # it may have written nothing
    return path


def keep(content: bytes | Path | OSError, path: Path) -> OSError | None:
    if isinstance(content, OSError):
        return content
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(content, path) if isinstance(content, Path) else path.write_bytes(content)
    except OSError as error:
        path.unlink(missing_ok=True)
        return error
    return None


def folder_name(name: str) -> str:
    """A name as a folder: itself where that is safe, and never the same as another's."""
    safe = re.sub(r"[^\w-]", "_", name)[:80]
    return safe if safe == name else f"{safe}-{stable_hash(name) % 16**6:06x}"
