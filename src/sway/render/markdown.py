"""The report as GitHub-flavoured Markdown, short enough for a comment on a pull request."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence

from sway.render import examples, summary
from sway.results.exhibits import Bars, Examples, Table
from sway.results.report import ProbeResult, Report, judged
from sway.results.text import cell, excerpt, printable

MAX_LENGTH = 65_000
"""GitHub refuses a comment of more than 65,536 characters."""
_MAX_ROWS = 12
_MARKS = {"pass": "✅", "fail": "❌", "warn": "⚠️", "skip": "⏭️", "error": "💥"}
_MARKUP = re.compile(r"[\\`*\[\]<>|~$&#]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?=[-+= ]|$)")
_LIST_NUMBER = re.compile(r"^(\d+)([.)](?: |$))")
# Mentions, issue references, emoji and bare addresses are found after escapes are undone.
_AUTOMATIC = re.compile(r"@|#(?=\d)|:(?=//|[\w+\\-]+:)|www(?=\.)|GH(?=-\d)", re.IGNORECASE)


def escape(text: str) -> str:
    """Users' text, which must show as it is and never format, link or notify."""
    inert = _MARKUP.sub(r"\\\g<0>", printable(text).strip())
    return _AUTOMATIC.sub(r"\g<0><!-- -->", _LIST_NUMBER.sub(r"\1\\\2", inert))


def render(report: Report) -> str:
    head = "\n\n".join(_head(report))
    details = {result.name: "\n\n".join(_details(result)) for result in judged(report.probes)}
    room = MAX_LENGTH - len(head)
    if sum(len(text) + 2 for text in details.values()) > room:
        details = _that_fit(report, details, room)
        details[""] = "Some details are left out for length. The HTML report has them all."
    legend = [f"<sub>{summary.LEGEND}</sub>"] if any(r.null for r in report.probes) else []
    return "\n\n".join([head, *details.values(), *legend]) + "\n"


def _that_fit(report: Report, details: dict[str, str], room: int) -> dict[str, str]:
    kept = {}
    for result in judged(report.probes):
        if result.verdict != "pass" and len(text := details[result.name]) + 2 <= room:
            kept[result.name] = text
            room -= len(text) + 2
    return kept


def _head(report: Report) -> Iterator[str]:
    state = f" ({summary.STOPPED})" if report.incomplete else ""
    yield f"## {_MARKS[report.verdict]} sway: {report.verdict.upper()}{state}"
    yield summary.outcome(report) + "."
    yield "\n".join(f"- **{name}** {escape(value)}" for name, value in summary.subjects(report))
    yield _table(
        ["verdict", "probe", "value", "95% interval", "z", "p", "finding"],
        (
            [
                f"{_MARKS[result.verdict]}&nbsp;{result.verdict}",
                escape(result.name),
                *summary.figures(result),
                escape(excerpt(summary.sentence(result.message), 300)),
            ]
            for result in judged(report.probes)
        ),
    )
    for note in report.notes:
        yield f"> **Note** {escape(note)}"


def _details(result: ProbeResult) -> Iterator[str]:
    opened = "" if result.verdict == "pass" else " open"
    name = _AUTOMATIC.sub(r"\g<0><!-- -->", html.escape(printable(result.name), quote=False))
    yield f"<details{opened}><summary><b>{name}</b>: {result.verdict}</summary>"
    lines = [f"**kind** {escape(result.kind)}", *map(escape, summary.facts(result))]
    lines += [f"{_MARKS[c.verdict]} {escape(c.message)}" for c in result.checks if c.message]
    if not result.checks:
        lines.append(escape(result.message))
    yield "\n".join(f"- {line}" for line in lines)
    if result.advice:
        yield f"**{summary.ADVICE}** {escape(result.advice)}"
    for exhibit in result.exhibits:
        if isinstance(exhibit, Bars):
            pairs = zip(exhibit.labels, exhibit.values, strict=True)
            exhibit = Table(title=exhibit.title, columns=["", "value"], rows=list(map(list, pairs)))
        if isinstance(exhibit, Table) and exhibit.rows:
            yield f"**{escape(exhibit.title)}**"
            rows = ([escape(cell(value)) for value in row] for row in exhibit.rows[:_MAX_ROWS])
            yield _table([escape(name) for name in exhibit.columns], rows)
            if len(exhibit.rows) > _MAX_ROWS:
                yield f"And {len(exhibit.rows) - _MAX_ROWS:,} more in the JSON report."
        elif isinstance(exhibit, Examples) and exhibit.rows:
            yield from _examples(exhibit)
    yield "</details>"


def _examples(exhibit: Examples) -> Iterator[str]:
    shown = exhibit.rows[: examples.MOST]
    rows = [
        {label: _shortened(text) for label, text in examples.texts_of(exhibit, row).items()}
        | {"finding": escape(excerpt(examples.finding(row), 160))}
        for row in shown
    ]
    names = (*examples.labels(exhibit), "finding")
    columns = [name for name in names if any(r.get(name) for r in rows)]
    yield f"**{escape(exhibit.title)}**"
    yield _table(columns, ([row.get(name, "") for name in columns] for row in rows))
    if more := len(exhibit.rows) - len(shown):
        yield f"And {examples.rest(more)}."


def _shortened(text: str) -> str:
    """Line breaks are marks, so that an answer of many short lines stays a short row."""
    pieces = (
        piece if piece == examples.BREAK else f"*{escape(piece)}*" if is_mark else escape(piece)
        for piece, is_mark in examples.shortened(text)
    )
    return " ".join(filter(None, pieces))


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (columns, ["---"] * len(columns), *rows))
