from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sway.cli.command import Debug, Exit, command, report_error
from sway.cli.flags import AllowCode, AllowHost, NoCache, Sample, SuitePath, TrustRemoteCode
from sway.cli.report_paths import every_format
from sway.cli.superseded import REPORT, SWEEP_TABLE, WINNER, superseding
from sway.errors import InputError

if TYPE_CHECKING:
    from sway.render.trade_off import Row
    from sway.results.report import ProbeResult
    from sway.runner.run import RunOptions


@command
def sweep(
    suite: SuitePath,
    adapters: Annotated[
        list[str],
        typer.Argument(
            metavar="ADAPTER...", help="Adapters or whole models, or folders of checkpoint-N."
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option("--out", metavar="DIR", help="Write each report, the table and the plot."),
    ] = None,
    best: Annotated[
        Path | None,
        typer.Option(
            "--best", metavar="F", help="Write the winner's path; exit 1 if there is none."
        ),
    ] = None,
    sample: Sample = None,
    no_cache: NoCache = False,
    trust_remote_code: TrustRemoteCode = False,
    allow_host: AllowHost = None,
    allow_code: AllowCode = False,
    debug: Debug = False,
) -> int:
    """Run a suite on many adapters or checkpoints.

    Loads the base once, sets accuracy and gain against harm, and names the best that passes.
    """
    from sway.runner.run import RunOptions
    from sway.runner.sweep import expand

    options = RunOptions(
        trust_remote_code=trust_remote_code,
        allow_hosts=allow_host or (),
        allow_code=allow_code,
        artifacts=out,
        cache=not no_cache,
        debug=debug,
    )
    with superseding([best], WINNER), superseding([out and out / "sweep.csv"], SWEEP_TABLE):
        labelled = expand(adapters)
        folders = [out / label for label in labelled] if out else []
        with superseding((path for one in folders for _, path in every_format(one)), REPORT):
            return _sweep(suite, labelled, sample, best, options)


def _sweep(
    suite: Path,
    labelled: dict[str, str],
    sample: int | None,
    best: Path | None,
    options: "RunOptions",
) -> int:
    from sway.cli.outputs import folder_paths, write_run
    from sway.cli.progress import progress_events
    from sway.cli.signals import Stopped, held_signals
    from sway.compare.best import ranking_result
    from sway.events import Events
    from sway.files import check_writable
    from sway.models.ranks import RankLost, joined_ranks
    from sway.models.stamps import FilesChanged
    from sway.render import trade_off
    from sway.runner import sweep as sweeping
    from sway.runner.plan import check_code, check_hosts, check_judge, check_trust, plan
    from sway.suite.load import read_suite

    out, debug = options.artifacts, options.debug
    loaded = read_suite(suite, next(iter(labelled.values())), sample=sample)
    if not plan(replace(loaded, models_are_arguments=False)).model_users:
        raise InputError(f"{suite}: no probe here runs the model, so there is nothing to sweep.")
    check_trust(loaded, trusted=options.trust_remote_code)
    check_judge(loaded, plan(loaded), trusted=options.trust_remote_code)
    check_hosts(loaded, plan(loaded), options.allow_hosts)
    check_code(loaded, plan(loaded), allowed=options.allow_code)
    rows: list[trade_off.Row] = []
    codes: list[int] = []
    passing = {}
    if best:
        check_writable(best, inputs=[suite, *loaded.files])
    with joined_ranks() as ranks, held_signals() as signals:
        if out and not ranks.rank:
            for name in ("sweep.csv", "sweep.svg"):
                check_writable(out / name, inputs=[suite, *loaded.files])
            paths = {label: folder_paths(out / label, loaded) for label in labelled}
        events = Events() if ranks.rank else progress_events()
        swept = sweeping.sweep(loaded, labelled, replace(options, events=events), ranks)
        try:
            while True:
                with signals.stopping():
                    label, run = next(swept)
                rows.append(trade_off.row_of(label, run.report))
                if run.report.verdict == "pass" and (result := ranking_result(run.report)):
                    passing[label] = result
                if out:
                    codes += write_run(run, paths[label], out / label, loaded, debug)
        except (StopIteration, Stopped):
            pass
        except FilesChanged as changed:
            codes.append(report_error(changed, debug=debug))
        except RankLost as lost:
            typer.echo(f"The sweep was stopped: {lost}.", err=True)
            codes.append(Exit.ERROR)
        finally:
            swept.close()
        if not ranks.rank:
            codes += _conclude(rows, passing, labelled, out, best, debug)
    codes += [*signals.codes, *(Exit.ERROR for row in rows if row.verdict == "error")]
    return min(codes, key=lambda code: (code < 128, code == Exit.VERDICT, code), default=Exit.OK)


def _conclude(
    rows: list["Row"],
    passing: dict[str, "ProbeResult"],
    labelled: dict[str, str],
    out: Path | None,
    best: Path | None,
    debug: bool,
) -> list[int]:
    """Write the table, the plot and the winner, and show them. Returns any exit codes."""
    from rich.console import Console

    from sway.compare.best import winner
    from sway.files import is_stream, takes_stdout, write_atomically
    from sway.render import trade_off

    reached = {row.label for row in rows}
    rows = [*rows, *(trade_off.Row(label) for label in labelled if label not in reached)]
    complete = not any(row.verdict == "incomplete" for row in rows)
    won = winner(passing) if passing and complete else None
    files = {best: labelled[won.label] + "\n" if won else None} if best else {}
    if out:
        files |= {
            out / "sweep.csv": trade_off.as_csv(rows),
            out / "sweep.svg": trade_off.as_svg(rows),
        }
    codes: list[int] = [Exit.VERDICT] if best and not won else []
    for path, text in files.items():
        try:
            if text:
                write_atomically(path, text)
            elif not is_stream(path):
                path.unlink(missing_ok=True)  # an earlier sweep's
        except (InputError, OSError) as error:
            codes.append(report_error(error, debug=debug))
    trade_off.show(rows, console := Console(highlight=False, stderr=takes_stdout(best)))
    if complete:
        trade_off.show_winner(won, rows, console)
    return codes
