"""What every kind of work provides."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Row:
    prompt: str
    answer: str
    rejected: str | None = None
    topic: str | None = None
    context: str | None = None
    database: Path | None = None
    planted: bool = False
    """Whether a mistake changed or added this row. sway is never told."""
    ends: bool = True
    """If not, the answer is the start of a longer one, and is trained with no end token."""
    by_base: bool = False
    """Whether the base wrote the answer itself."""


@dataclass(frozen=True)
class Task:
    train: list[Row]
    heldout: list[Row]
    is_right: Callable[[Row, str], bool]
    new_tokens: int
    rejects: list[Row] = field(default_factory=list)
    """Rows that a careful person keeps out of the training data."""


def read_lines(file: Path) -> list[dict[str, Any]]:
    with file.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]
