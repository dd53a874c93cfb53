"""An audit as a report holds it: short lists, tables, and a file with every flagged row."""

from collections.abc import Iterator

import numpy as np

from sway.audit.findings import Flag, FlaggedRow, Kind, both_ends
from sway.audit.run import Audit
from sway.errors import listing
from sway.probes.base import Evidence
from sway.results.exhibits import Table
from sway.results.record import Record
from sway.results.text import csv_text, excerpt

_LINES_KEPT, _LINES_NAMED = 1000, 8
_ROWS_SHOWN, _WIDTH = 3, 90


class AuditFinding(Record):
    kind: Kind
    stops_gate: bool
    """If not, it is only listed."""
    message: str
    next_step: str
    file: str
    count: int
    """How many rows have it."""
    lines: list[int]
    """The first 1,000 of them, the worst first if they are ranked. In a file that has no lines,
    such as Parquet or one JSON list, these are the numbers of its rows, from 1."""
    examples: list[FlaggedRow]
    dropped_by_clean: int
    """How many training rows `--clean` leaves out for it. For a hint, none."""
    phrase: str | None = None
    """The stock text or the shortcut."""


class DataAuditEvidence(Evidence):
    rows: int
    """In the training file, with those that cannot be read."""
    heldout_rows: int | None
    findings: list[AuditFinding]
    """Those that stop the gate come first, and hints last."""
    not_checked: dict[str, str]
    """Each kind that was not looked for, and why."""
    sampled: dict[str, int]
    """For each kind whose model read only a sample, how many rows that was."""


def finding_of(found: Flag) -> AuditFinding:
    return AuditFinding(
        kind=found.kind,
        stops_gate=found.stops_gate,
        message=found.message,
        next_step=found.next_step,
        file=found.file.source,
        count=len(found.lines),
        lines=found.lines[:_LINES_KEPT].tolist(),
        examples=list(found.examples),
        dropped_by_clean=len(found.to_drop),
        phrase=found.phrase,
    )


def tables(audit: Audit) -> Iterator[Table]:
    if audit.flags:
        yield Table(
            title="Findings",
            columns=["kind", "gate", "what was found, and what to do"],
            rows=[
                [
                    one.kind,
                    "stops" if one.stops_gate else "passes",
                    f"{one.message}. {one.next_step}",
                ]
                for one in audit.flags
            ],
        )
    yield from map(_examples, audit.flags)


def _examples(found: Flag) -> Table:
    shown, unit = found.examples[:_ROWS_SHOWN], found.file.unit
    names = [name for name in ("prompt", "answer", "note") if any(getattr(r, name) for r in shown)]
    units = unit if len(found.lines) == 1 else f"{unit}s"
    return Table(
        title=f"{found.kind}: {found.file.source}, {units} {listing(found.lines, _LINES_NAMED)}",
        columns=[unit, *names],
        rows=[[row.line, *(_short(row, name) for name in names)] for row in shown],
    )


def _short(row: FlaggedRow, name: str) -> str:
    return (
        excerpt(row.note, 2 * _WIDTH) if name == "note" else both_ends(getattr(row, name), _WIDTH)
    )


def flagged_csv(audit: Audit) -> str:
    """Every row of every finding."""
    rows: list[tuple[object, ...]] = [("file", "line", "kind", "stops_gate")]
    for one in audit.flags:
        rows += [(one.file.source, line, one.kind, one.stops_gate) for line in one.lines.tolist()]
    return csv_text(rows)


def left_out_csv(audit: Audit) -> str:
    """The rows that a clean copy lacks, and why."""
    train, dropped = audit.train, audit.to_drop
    kinds: dict[int, dict[str, None]] = {line: {} for line in dropped.tolist()}
    for one in audit.flags:
        for line in one.to_drop.tolist():
            kinds[line][one.kind] = None
    indices = {train.lines[i]: i for i in np.flatnonzero(np.isin(train.lines, dropped)).tolist()}

    def rows() -> Iterator[tuple[object, ...]]:
        yield train.unit, "why", "prompt", "answer"
        for line, why in kinds.items():
            texts = train[indices[line]][:2] if line in indices else ("", "")
            yield line, " ".join(why), *(both_ends(text, _WIDTH) for text in texts)

    return csv_text(rows())
