"""Noticing that files changed while a run was reading them.

A file that is replaced before it loads is no longer the one that was hashed, and weights that are
offloaded, or loaded again in fp32, are read from it in the middle of a run.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sway.errors import InputError, listing

EVERY_FILE = ("**/*",)


class FilesChanged(InputError):
    pass


def files_in(folder: Path, patterns: Sequence[str]) -> list[Path]:
    """Their names within it, in order, and without hidden ones."""
    names = {entry.relative_to(folder) for pattern in patterns for entry in folder.glob(pattern)}
    shown = (name for name in names if not any(part[0] == "." for part in name.parts))
    return sorted(name for name in shown if (folder / name).is_file())


def state_of(stat: os.stat_result) -> tuple[int, ...]:
    """No write leaves this as it was, even one that sets the file's time back."""
    return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


@dataclass(frozen=True)
class Stamp:
    """The state of a file, or of a folder's files. Take it before they are hashed or read."""

    path: Path
    patterns: Sequence[str]
    states: frozenset[tuple[str, tuple[int, ...]]]
    read_once: bool = False
    """Whether loading copies all that is needed, so that the files may change afterwards."""

    @classmethod
    def of(
        cls, path: Path, patterns: Sequence[str] = EVERY_FILE, *, read_once: bool = False
    ) -> Self:
        states = set()
        with suppress(OSError):  # then it differs from the last stamp, or reading it will fail
            for name in files_in(path, patterns) if path.is_dir() else [Path()]:
                # Without the device's number, which differs between machines that share a disk.
                states.add((name.as_posix(), state_of((path / name).stat())[1:]))
        return cls(path, patterns, frozenset(states), read_once)

    def confirm(self) -> None:
        if changed := self.states ^ self.of(self.path, self.patterns).states:
            names = sorted({name for name, _ in changed})
            raise FilesChanged(
                f"{self.path}: {'it' if names == ['.'] else listing(names)} changed during the "
                "run, so what was being measured is not kept. Run again when nothing is writing "
                "there, or on a copy."
            )


def confirm(stamps: Iterable[Stamp], *, loaded: bool = False) -> None:
    for stamp in stamps:
        if not (loaded and stamp.read_once):
            stamp.confirm()
