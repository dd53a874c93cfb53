"""Finding the reports in a folder, and following each probe through them."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

from sway.errors import InputError, listing, plural
from sway.render.history.model import History, HistoryEntry, Point, Track
from sway.results.report import ProbeResult, Provenance, Report, judged
from sway.stats.arrays import stable_hash

_REPORT_KEYS = {"sway_version", "provenance", "probes", "verdict"}
_IDS = "item ids"


def read_history(folder: Path) -> History:
    if not folder.is_dir():
        problem = "is a file" if folder.exists() else "does not exist"
        raise InputError(f"{folder}: this {problem}. Give a folder that holds JSON reports.")
    found: dict[int, tuple[Path, Report]] = {}
    files, problems = [], []
    for path in sorted(folder.rglob("*.[jJ][sS][oO][nN]")):
        try:
            if path.is_file() and _means_to_be_a_report(path):
                files.append(path)
                report = Report.load(path)
                identity = stable_hash(report.as_json())  # a copy kept as a baseline is no new run
                found.setdefault(identity, (path, _lighten(report)))
        except InputError as error:
            problems.append(f"Left out {error}")
    if not found:
        advice = f"{folder}: no sway report here. Write one with `sway run SUITE --json F`."
        raise InputError(advice, *problems)

    ordered = sorted(found.values(), key=lambda pair: _moment(pair[1]))
    runs = {}
    for n, (path, r) in enumerate(ordered, 1):
        file = str(path.relative_to(folder))
        runs[HistoryEntry(n, _moment(r), file, r.provenance.ft, r.verdict, r.incomplete)] = r
    names = dict.fromkeys(p.name for _, report in reversed(ordered) for p in judged(report.probes))
    tracks = [_track(name, runs) for name in names]
    return History(str(folder), files, list(runs), tracks, [*problems, *_notes(runs)])


def _means_to_be_a_report(path: Path) -> bool:
    """True of a damaged report too, and false of other JSON, such as a comparison."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}.") from error
    if b'"sway_version"' not in data.replace(b"\0", b""):  # also in UTF-16
        return not data.strip()
    try:
        parsed = json.loads(data)
    except (ValueError, RecursionError):
        return True
    return isinstance(parsed, dict) and parsed.keys() >= _REPORT_KEYS


def _lighten(report: Report) -> Report:
    """Drop what a history does not show, so that years of reports fit in memory."""
    for result in report.probes:
        if result.items:  # built-in items have no hash of their own in the provenance
            ids = stable_hash(sorted(item.id for item in result.items))
            report.provenance.data_hashes[f"{result.name}.{_IDS}"] = str(ids)
        result.items, result.exhibits, result.checks = [], [], []
        result.evidence, result.null = {}, None
    return report


def _moment(report: Report) -> datetime:
    moment = report.created_at
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _track(name: str, runs: dict[HistoryEntry, Report]) -> Track:
    points: list[Point] = []
    measured: tuple[ProbeResult, Provenance] | None = None
    for run, report in runs.items():
        result = next((r for r in judged(report.probes) if r.name == name), None)
        if result is None:
            points += [Point(run, "absent")] if points else []
            continue
        latest, changes = result, list[str]()
        if result.raw is not None:
            changes += _changes(*measured, result, report.provenance) if measured else []
            measured = result, report.provenance
        points.append(Point(run, result.verdict, result.raw, result.ci_95, tuple(changes)))
    return Track(name, latest.kind, latest.statistic, latest.better, points)


def _changes(old: ProbeResult, was: Provenance, new: ProbeResult, now: Provenance) -> Iterator[str]:
    ours, theirs = _items(old, was), _items(new, now)
    if old.early_stop != new.early_stop:
        yield f"it asked {_how_many(new)} items, and before that {_how_many(old)} items"
        ours, theirs = ({**own, f"{old.name}.{_IDS}": ""} for own in (ours, theirs))
    if ours != theirs:
        yield "the items changed"
    pairs: dict[str, tuple[object, object]] = {
        "the kind": (old.kind, new.kind),
        "the statistic": (old.statistic, new.statistic),
        "the probe's version": (old.probe_version, new.probe_version),
    }
    if was.base and now.base:
        hashed = bool(was.base_hash and now.base_hash)
        if not hashed or was.base_hash != now.base_hash:  # a folder that moved is the same base
            pairs["the base"] = _base(was, hashed), _base(now, hashed)
        pairs["the precision"] = _precision(was), _precision(now)
    for what, (before, after) in pairs.items():
        if before != after:
            yield f"{what} changed from {before} to {after}"


def _how_many(result: ProbeResult) -> str:
    stop = result.early_stop
    return f"{stop.asked:,} of its {stop.of:,}" if stop else "all its"


def _items(result: ProbeResult, origin: Provenance) -> dict[str, str]:
    return {k: v for k, v in origin.data_hashes.items() if k.rpartition(".")[0] == result.name}


def _base(origin: Provenance, hashed: bool) -> str:
    version = origin.base_hash if hashed else origin.base_revision
    return "@".join(filter(None, (origin.base, (version or "")[:12])))


def _precision(origin: Provenance) -> str:
    return " ".join(filter(None, (origin.dtype, origin.quantize)))


def _notes(runs: dict[HistoryEntry, Report]) -> Iterator[str]:
    edited = [
        run.number
        for (_, before), (run, after) in pairwise(runs.items())
        if before.provenance.suite_hash != after.provenance.suite_hash
    ]
    if edited:
        yield (
            f"The suite changed {plural(len(edited), 'time')} (at run {listing(edited, 8)}), "
            "so a probe's settings may differ across those runs."
        )
    if stopped := [run.number for run in runs if run.incomplete]:
        yield f"Stopped before the end: run {listing(stopped, 8)}."
