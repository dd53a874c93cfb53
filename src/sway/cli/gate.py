from typing import TYPE_CHECKING, Annotated

import typer

from sway.cli.command import Exit, command
from sway.cli.flags import RunFlags, SuiteFlags
from sway.cli.ranks import led_by_rank_zero
from sway.errors import InputError

if TYPE_CHECKING:
    from sway.results.report import Report


@command
@led_by_rank_zero
def gate(
    chosen: SuiteFlags,
    flags: RunFlags,
    allow_skip: Annotated[
        bool, typer.Option("--allow-skip", help="Do not fail on a skipped probe.")
    ] = False,
    threshold: Annotated[
        float | None,
        typer.Option("--threshold", metavar="N", help="Also fail if the score is below this."),
    ] = None,
) -> int | None:
    """Run a suite, and exit 1 unless every probe passes."""
    from sway.cli.execution import describe, execute, open_suite, parse_weights
    from sway.runner.plan import plan

    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"--threshold is {threshold:g}. Give a score from 0 to 1.")
    weights = parse_weights(chosen.weights)
    suite = open_suite(chosen)
    if chosen.dry_run:
        describe(suite, flags)
        return None
    report, code = execute(suite, flags, weights)
    least = suite.defaults.coverage_threshold if threshold is None else threshold
    reasons = _objections(report, allow_skip, least)
    if suite.models.ft and not chosen.only and not plan(suite).model_users:
        reasons.append("no probe ran the fine-tune that the suite names")
    _announce(reasons, flags)
    return code or (Exit.VERDICT if reasons else Exit.OK)


def as_gate(report: "Report", code: int) -> int:
    """The exit code that `gate` would give, for a command's `--gate`."""
    return code or (Exit.VERDICT if _objections(report, False, None) else Exit.OK)


def _announce(reasons: list[str], flags: RunFlags) -> None:
    from sway.files import takes_stdout

    typer.echo(
        f"Gate: failed ({'; '.join(reasons)})" if reasons else "Gate: passed",
        err=takes_stdout(flags.json, flags.markdown, flags.junit, flags.html),
    )


def _objections(report: "Report", allow_skip: bool, least: float | None) -> list[str]:
    from sway.results.report import judged
    from sway.results.text import printable

    results = judged(report.probes)
    accepted = ("pass", "skip") if allow_skip and not report.incomplete else ("pass",)
    reasons = [f"{printable(r.name)}: {r.verdict}" for r in results if r.verdict not in accepted]
    if not reasons and not any(result.verdict == "pass" for result in results):
        reasons.append("no probe passed")
    if least is not None and (overall := report.score.overall or 0) < least:
        reasons.append(f"the score, {overall:.2f}, is below {least:g}")
    return reasons
