"""What a model wrote, laid out for the HTML page."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from sway.results.exhibits import Example, Examples, Tag
from sway.results.report import ProbeResult

FILTERS: tuple[Tag, ...] = (
    "fixed",
    "broken",
    "invalid",
    "did not stop",
    "wrong",
    "differs",
    "worse",
    "better",
)
_CHUNK = 50
_LONG_CHARACTERS, _LONG_LINES = 400, 12


@dataclass(frozen=True)
class Listing:
    source: Examples
    title: str
    total: int
    counts: dict[Tag, int]
    """Of the tags that occur."""
    chunks: list[list[Example]]
    """The browser lays out only the chunks in view, which keeps a long list quick."""


def listings(result: ProbeResult) -> list[Listing]:
    return [_listing(e) for e in result.exhibits if isinstance(e, Examples) and e.rows]


def _listing(exhibit: Examples) -> Listing:
    rows = exhibit.rows
    counts = Counter(tag for row in rows for tag in set(row.tags))
    chunks = [rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK)]
    return Listing(
        exhibit, exhibit.title, len(rows), {t: counts[t] for t in FILTERS if counts[t]}, chunks
    )


def slugs(tags: Iterable[Tag]) -> str:
    """Tags as CSS classes."""
    return " ".join(tag.replace(" ", "-") for tag in tags)


def is_long(text: str) -> bool:
    """Whether it gets a box of its own to scroll in."""
    return len(text) > _LONG_CHARACTERS or text.count("\n") > _LONG_LINES
