"""What a page shows: a conclusion, then questions, each with its items and statistics."""

from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

from markupsafe import Markup

from sway.render.pages.items import Listing, TrainingRow
from sway.render.templating import fill
from sway.results.exhibits import Table, Tree
from sway.results.report import Check, Verdict


@dataclass(frozen=True)
class Panel:
    """A picture, a table or a tree, under a title."""

    title: str
    svg: Markup | None = None
    table: Table | None = None
    tree: Tree | None = None
    remark: str = ""


@dataclass(frozen=True, kw_only=True)
class Section:
    """One probe."""

    key: str
    name: str
    kind: str
    question: str
    tone: Verdict
    word: str
    answer: Sequence[str]
    """Each on a line of its own, or a number that ends one would run into the next."""
    advice: str = ""
    listings: Sequence[Listing] = ()
    training_rows: Sequence[TrainingRow] = ()
    facts: Sequence[str] = ()
    """These and the rest are its statistics."""
    checks: Sequence[Check] = ()
    panels: Sequence[Panel] = ()


@dataclass(frozen=True, kw_only=True)
class Page:
    title: str
    tone: Verdict
    headline: str
    reason: str
    deciding: Sequence[Section]
    """Those that the reason refers to."""
    subjects: Sequence[tuple[str, str]]
    sections: Sequence[Section]
    notes: Sequence[str]
    overview: Table
    """Every probe's figures. Its rows are in the order of `sections`."""
    remarks: Sequence[str] = ()
    origins: Sequence[tuple[str, str]] = ()

    def as_html(self) -> str:
        return fill("page.html.jinja", ("differences.js", "items.js"), page=self)


def key_of(name: str) -> str:
    """What links call a probe. It has no slash, which comes before an item's id."""
    return f"probe-{quote(name, safe='', errors='backslashreplace')}"
