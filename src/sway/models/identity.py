"""What a model or a file is, as opposed to where it lies or what it is called."""

import hashlib
import sys
import time
from collections.abc import Sequence
from functools import cache as once
from pathlib import Path

from sway.cache import Cache, key_of
from sway.errors import InputError
from sway.events import Events
from sway.models.hub import hub_errors
from sway.models.stamps import EVERY_FILE, files_in, state_of

_MEMOISE_FROM_BYTES = 2**20
_VERSIONED = ("sway", "pydantic")
"""Every key already stands for their code."""
_SETTLED_NS = 2 * 10**9
"""A file changed more recently than this could change again with no new timestamp."""


def hub_commit(name: str, revision: str | None, what: str) -> str:
    """The commit that a Hub id means now; or, with the Hub out of reach, the last one seen."""
    from huggingface_hub import hf_hub_download

    with hub_errors(name, what):
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name


def content_hash(path: Path, cache: Cache, patterns: Sequence[str] = EVERY_FILE) -> str:
    """A hash of a file, or of a folder's files and their names within it."""
    try:
        if not path.is_dir():
            return _file_hash(path, cache)
        names = files_in(path, patterns)
        return key_of([(name.as_posix(), _file_hash(path / name, cache)) for name in names])
    except OSError as error:
        raise InputError(f"{error.filename}: cannot read it: {error.strerror}. Fix that.") from None


def _file_hash(path: Path, cache: Cache) -> str:
    stat = path.stat()
    settled = time.time_ns() - max(stat.st_mtime_ns, stat.st_ctime_ns) > _SETTLED_NS
    memoise = settled and stat.st_size >= _MEMOISE_FROM_BYTES
    key = key_of(*state_of(stat))
    if memoise and (known := cache.get("hashes", key)):
        return known.decode()
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if memoise and state_of(path.stat()) == state_of(stat):
        cache.put("hashes", key, digest.encode())
    return digest


@once
def own_code() -> str:
    """sway's own version, exact even between releases."""
    return content_hash(Path(__file__).parents[1], Cache(None, Events()), ["**/*.py"])


def code_of(kind: type) -> list[str]:
    """A class's name, and a hash of each package that it or one of its bases comes from."""
    hashes = [kind.__qualname__, own_code()]
    for name in sorted({base.__module__ for base in kind.__mro__}):
        if (package := name.partition(".")[0]) in _VERSIONED or package in sys.stdlib_module_names:
            continue
        file = getattr(sys.modules.get(package), "__file__", None)
        if file := file or getattr(sys.modules.get(name), "__file__", None):
            code = Path(file).parent if Path(file).name == "__init__.py" else Path(file)
            hashes.append(content_hash(code, Cache(None, Events()), ["**/*.py"]))
    return hashes
