"""The report as CSV: one row for each probe, with numbers in full."""

from sway.results.report import ProbeResult, Report, judged
from sway.results.text import csv_text

COLUMNS = (
    *("name", "kind", "verdict", "score", "statistic", "raw", "ci_95_low", "ci_95_high"),
    *("z_score", "p_value", "null_method", "null_observed", "null_min", "null_max", "null_draws"),
    *("better", "min_effect", "message", "duration_s", "created_at", "incomplete", "base", "ft"),
    "advice",
)


def render(report: Report) -> str:
    rows = (_row(report, result) for result in judged(report.probes))
    return csv_text([COLUMNS, *(map(row.get, COLUMNS) for row in rows)])


def _row(report: Report, result: ProbeResult) -> dict[str, object]:
    row = dict(result) | {
        "created_at": report.created_at.isoformat(timespec="seconds"),
        "incomplete": str(report.incomplete).lower(),
        "base": report.provenance.base,
        "ft": report.provenance.ft,
    }
    row["ci_95_low"], row["ci_95_high"] = result.ci_95 or (None, None)
    if null := result.null:
        row |= {
            "null_method": null.method,
            "null_observed": null.observed,
            "null_min": min(null.draws, default=None),
            "null_max": max(null.draws, default=None),
            "null_draws": len(null.draws),
        }
    return row
