"""How long work reports its progress, and remarks that belong in the report."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

_COUNTING = threading.Lock()


class Advance(Protocol):
    def __call__(self, steps: float = 1) -> None: ...


class Events:
    """Collects notes and shows nothing. The command line's subclass draws progress bars."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self.run_notes: dict[str, None] = {}
        self.usage: dict[str, tuple[int, int, int]] = {}
        """By engine: its requests, the tokens of their prompts, and the tokens that it wrote."""

    def note(self, text: str) -> None:
        """Record something that the reader of the report should know."""
        if text not in self.notes:
            self.notes.append(text)

    def note_on_run(self, text: str) -> None:
        """The same, where it is true of this run alone, and so is saved with no result."""
        self.run_notes[text] = None

    def count_tokens(self, engine: str, read: int, written: int) -> None:
        """One request to an engine. Any thread may call this."""
        with _COUNTING:
            before = self.usage.get(engine, (0, 0, 0))
            self.usage[engine] = (before[0] + 1, before[1] + read, before[2] + written)

    @contextmanager
    def apart(self) -> Iterator[list[str]]:
        """Collect a stretch of work's notes in a list of their own."""
        outer, self.notes = self.notes, []
        try:
            yield self.notes
        finally:
            self.notes = outer

    @contextmanager
    def task(self, description: str, total: int | None = None) -> Iterator[Advance]:
        """A stretch of work of `total` steps. Yields the function to call after each."""
        yield lambda steps=1: None
