"""Writing output files so that a failure never loses what was there."""

import io
import os
import re
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import BinaryIO

from sway.errors import InputError

_DESCRIPTIONS = (
    "adapter_config.json",
    "config.json",
    "cfg.json",
    "dataset_info.json",
    "dataset_dict.json",
)
"""One of these marks the folder of a model, an adapter, an SAE or a saved data set."""
_PARTS = (
    *_DESCRIPTIONS,
    *("*_config.json", "config_*.json", "*.index.json", "modules.json", "params.json"),
    *("tokenizer.json", "vocab.*", "merges.txt", "added_tokens.json", "special_tokens_map.json"),
    "chat_template.*",
    *("state.json", "trainer_state.json", "readme.md", "*.py", "*.model", "*.tiktoken"),
)
_WEIGHTS = ("*.safetensors", "*.gguf", "*.bin", "*.pt", "*.pth", "*.npz", "*.arrow")
_ONLY_WRITTEN = (".md", ".html", ".xml", ".tex", ".svg")
"""No probe reads such a file from a folder that it is given."""


def check_writable(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse an output path now rather than after the work is done. Creates its folder."""
    if path.is_dir():
        raise InputError(f"{path}: this is a folder. Give the name of a file to write.")
    if str(path) == "-":
        raise InputError('"-" is not a file. To write to standard output, give /dev/stdout.')
    if is_stream(path):
        return
    if is_input(path, inputs):
        raise InputError(f"{path}: this is one of the inputs, and would be lost. Choose another.")
    if _is_part_of_a_model(path) or _is_part_of_a_model(path.resolve()):
        raise InputError(
            f"{path}: this name belongs to a model or a data set, which a file of sway's would "
            "break. Choose another."
        )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise _unwritable(path, error) from error


def is_input(path: Path, inputs: Iterable[Path]) -> bool:
    """Whether this file exists, and is one of `inputs` or may be read from one that is a folder."""
    with suppress(OSError):
        for known in inputs:
            if not known.exists() or not path.is_file():
                continue
            if path.samefile(known):
                return True
            if path.parent.samefile(known) and not _holds_a_model(known) and not _is_report(path):
                return True
    return False


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(100)
    own = b'"schema_version"' in head or head.startswith(
        (b"name,kind,verdict,", b"adapter,verdict,")
    )
    return own or path.suffix.lower() in _ONLY_WRITTEN


def _holds_a_model(folder: Path) -> bool:
    """Its own files are known by their names, so reports may be kept beside them."""
    return any((folder / name).exists() for name in _DESCRIPTIONS) or any(
        folder.glob("checkpoint-*")
    )


def _is_part_of_a_model(path: Path) -> bool:
    """This goes by names alone, so it also covers a base that only the adapter's config names."""

    def is_named(patterns: Iterable[str]) -> bool:
        return any(fnmatch(path.name.lower(), pattern) for pattern in patterns)

    return (is_named(_WEIGHTS) and path.exists()) or (
        is_named((*_PARTS, *_WEIGHTS)) and _holds_a_model(path.parent)
    )


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A draft, which takes the path's place only once it is complete."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes | Path) -> None:
    """Write an output. A path stands for that file's content, which is never all in memory."""
    data = content.encode("utf-8") if isinstance(content, str) else content
    try:
        with data.open("rb") if isinstance(data, Path) else io.BytesIO(data) as source:
            if is_stream(path):
                # Opening a descriptor by name would empty a log that the shell is appending to.
                sys.stdout.flush()
                number = _descriptor(path)
                with (
                    suppress(BrokenPipeError),
                    open(number or path, "wb", closefd=not number) as stream,
                ):
                    shutil.copyfileobj(source, stream)
                return
            with replacing(path.resolve()) as file:
                shutil.copyfileobj(source, file)
                file.flush()
                os.fsync(file.fileno())
    except OSError as error:
        raise _unwritable(path, error) from error


def write_new(path: Path, text: str) -> None:
    with creating(path) as file:
        file.write(text.encode())


@contextmanager
def creating(path: Path) -> Iterator[BinaryIO]:
    """Create a file, and never replace one. If it cannot be finished, it is removed."""
    try:
        file = path.open("xb")
        try:
            with file:
                yield file
        except BaseException:
            path.unlink()
            raise
    except OSError as error:
        raise _unwritable(path, error) from error


def is_stream(path: Path) -> bool:
    """Whether this is a pipe or a device such as /dev/stdout, which must not be replaced."""
    special = path.exists() and not path.is_file() and not path.is_dir()
    return special or _descriptor(path) is not None


def takes_stdout(*paths: Path | None) -> bool:
    """If so, what is meant for a person must go to stderr instead."""
    return any(path and _descriptor(path) == 1 for path in paths)


def _descriptor(path: Path) -> int | None:
    if numbered := re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", str(path)):
        return int(numbered[1]) if path.exists() else None
    return {"/dev/stdout": 1, "/dev/stderr": 2}.get(str(path))


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(
        f"{path}: cannot write here: {error.strerror}. Choose another path, or free up this one."
    )


@contextmanager
def scratch_for(folder: Path | None) -> Iterator[Path | None]:
    """Where files wait until they go into `folder`, if there is one."""
    with tempfile.TemporaryDirectory() if folder else nullcontext() as name:
        yield Path(name) if name else None


@contextmanager
def beside(folder: Path) -> Iterator[Path]:
    """A scratch folder from which a new `folder` can be put in place by one rename."""
    _check_new(folder)
    try:
        folder.absolute().parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(".tmp", ".", folder.absolute().parent)
    except OSError as error:
        raise _unwritable(folder, error) from error
    with scratch as name:
        yield Path(name)


def move_into_place(draft: Path, folder: Path) -> None:
    """A rename takes the place of an empty folder, and of nothing else."""
    try:
        draft.rename(folder)
    except OSError as error:
        _check_new(folder)
        raise _unwritable(folder, error) from error


def _check_new(folder: Path) -> None:
    if folder.resolve() == Path.cwd() or os.path.ismount(folder):
        raise InputError(f"{folder}: this folder is in use. Name a new one inside it.")
    if os.path.lexists(folder) and (
        folder.is_symlink() or not folder.is_dir() or any(folder.iterdir())
    ):
        raise InputError(f"{folder}: this already exists. Move it, or name another folder.")
