"""The lines that every human-readable format says in the same words."""

import math
import re
from collections import Counter

from sway.results.report import WORST_FIRST, Check, ProbeResult, Report, judged
from sway.results.text import interval, null_name, number, upper_bound

_COUNTED = {
    "pass": "passed",
    "fail": "failed",
    "warn": "inconclusive",
    "skip": "skipped",
    "error": "ended in error",
}

ADVICE = "What to do:"
STOPPED = "INCOMPLETE: the run was stopped"
LEGEND = (
    "A null is the same measurement with what was learned taken out. z counts standard "
    "deviations above it; p is the chance that the null alone would do as well."
)


def sentence(message: str) -> str:
    is_word = re.match(r"[a-z][^\s./]*[./]?(\s|$)", message)  # λ is not Λ, nor a.csv A.csv
    first = message[:1].upper() if is_word else message[:1]
    return first + message[1:] + ("" if message.endswith((".", "?")) else ".")


def tally(report: Report) -> str:
    counts = Counter(result.verdict for result in judged(report.probes))
    parts = [f"{counts[v]} {_COUNTED[v]}" for v in reversed(WORST_FIRST) if counts[v]]
    return ", ".join(parts) or "no probe ran"


def outcome(report: Report) -> str:
    score = "" if report.score.overall is None else f"; score {report.score.overall:.2f}"
    return f"{tally(report)}{score}; {report.duration_s:.0f} s"


def measured(result: ProbeResult) -> str | None:
    if result.raw is None:
        return None
    spread = f" (95% interval {interval(result.ci_95)})" if result.ci_95 else ""
    return f"{result.statistic}: {number(result.raw)}{spread}"


def against_null(result: ProbeResult) -> str | None:
    null = result.null
    if null is None or not null.draws:
        return None
    of = f" ({null.statistic})" if null.statistic else ""
    text = f"null, {null_name(null.method)}{of}: {interval((min(null.draws), max(null.draws)))}"
    text += f" in {len(null.draws):,} draws"
    if result.raw is not None and number(null.observed) != number(result.raw):
        same = f"on the same {null.num_items:,} items" if null.num_items else "measured alike"
        text += f", against {number(null.observed)} {same}"
    return text


def _z(z: float) -> str:
    """Toward 0, so that a z that misses its floor is not printed as meeting it."""
    return f"{math.trunc(round(10 * z, 9)) / 10:.1f}"


def significance(result: ProbeResult) -> str | None:
    parts = []
    if result.z_score is not None:
        parts.append(f"z = {_z(result.z_score)}")
    if result.p_value is not None:
        tests = sum(check.p_value is not None for check in result.checks)
        which = f"largest p of {tests} tests" if tests > 1 else "p"
        parts.append(f"{which} = {upper_bound(result.p_value, 2)} (alpha {result.alpha:g})")
    return ", ".join(parts) or None


def facts(result: ProbeResult) -> list[str]:
    return list(filter(None, (measured(result), against_null(result), significance(result))))


def further_checks(result: ProbeResult) -> list[Check]:
    """Those that have something to say, which the result's message has not said."""
    return [check for check in result.checks if check.message not in result.message]


def figures(result: ProbeResult) -> list[str]:
    """The value, its interval, z and p, as the cells of a table."""
    return [
        "" if result.raw is None else number(result.raw),
        "" if result.ci_95 is None else interval(result.ci_95),
        "" if result.z_score is None else _z(result.z_score),
        "" if result.p_value is None else upper_bound(result.p_value, 2),
    ]


def subjects(report: Report) -> list[tuple[str, str]]:
    """What was run, on what: labels and values."""
    origin = report.provenance
    lines = [("suite", origin.suite)]
    if origin.ft:
        lines.append(("tuned", f"{origin.ft} ({origin.method})" if origin.method else origin.ft))
    if origin.base:
        how = ", ".join(filter(None, (origin.device, origin.dtype, origin.quantize)))
        lines.append(("base", f"{origin.base} ({how})" if how else origin.base))
    return lines


def origins(report: Report) -> list[tuple[str, str]]:
    """All that the report records of what it was computed from: keys and values."""
    lines = [("sway_version", report.sway_version)]
    for key, value in report.provenance:
        if isinstance(value, dict):
            lines += [(f"{key}.{name}", str(text)) for name, text in value.items()]
        elif value is not None:
            lines.append((key, str(value)))
    return lines
