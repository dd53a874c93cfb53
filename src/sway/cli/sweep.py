from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from sway.cli.command import Debug, Exit, command, report_error
from sway.cli.flags import AllowHost, NoCache, Sample, SuitePath, TrustRemoteCode
from sway.errors import InputError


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
    debug: Debug = False,
) -> int:
    """Run a suite on many adapters or checkpoints.

    Loads the base once, sets accuracy and gain against harm, and names the best that passes.
    """
    from rich.console import Console

    from sway.cli.execution import Stopped, signals_raise
    from sway.cli.outputs import folder_paths, write_outputs
    from sway.cli.progress import progress_events
    from sway.compare.best import ranking_result, winner
    from sway.events import Events
    from sway.files import check_writable, is_stream, takes_stdout, write_atomically
    from sway.models.ranks import RankLost, joined_ranks
    from sway.render import trade_off
    from sway.runner import sweep as sweeping
    from sway.runner.plan import check_hosts, check_trust, plan
    from sway.runner.run import RunOptions
    from sway.suite.load import read_suite

    labelled = sweeping.expand(adapters)
    loaded = read_suite(suite, next(iter(labelled.values())), sample=sample)
    if not plan(replace(loaded, models_are_arguments=False)).model_users:
        raise InputError(f"{suite}: no probe here runs the model, so there is nothing to sweep.")
    check_trust(loaded, trusted=trust_remote_code)
    check_hosts(loaded, plan(loaded), allow_host or ())
    rows: list[trade_off.Row] = []
    codes: list[int] = []
    passing = {}
    if best:
        check_writable(best, inputs=[suite, *loaded.files])
    with joined_ranks() as ranks:
        if out and not ranks.rank:
            for name in ("sweep.csv", "sweep.svg"):
                check_writable(out / name, inputs=[suite, *loaded.files])
            paths = {label: folder_paths(out / label, loaded) for label in labelled}
        events = Events() if ranks.rank else progress_events()
        options = RunOptions(
            events,
            trust_remote_code=trust_remote_code,
            allow_hosts=allow_host or (),
            artifacts=out,
            cache=not no_cache,
            debug=debug,
        )
        try:
            with signals_raise():
                for swept in sweeping.sweep(loaded, labelled, options, ranks):
                    rows.append(trade_off.row_of(swept.label, swept.report))
                    if swept.report.verdict == "pass" and (result := ranking_result(swept.report)):
                        passing[swept.label] = result
                    if out:
                        codes += write_outputs(swept.report, paths[swept.label], debug)
                        codes += _write_artifacts(swept.artifacts, out / swept.label, debug)
        except Stopped as stop:
            codes.append(128 + stop.args[0])
        except RankLost as lost:
            typer.echo(f"The sweep was stopped: {lost}.", err=True)
            codes.append(Exit.ERROR)
    if rows:
        trade_off.show(rows, console := Console(highlight=False, stderr=takes_stdout(best)))
    if len(rows) == len(labelled):  # on the first rank, and only if none was left out
        trade_off.show_winner(won := winner(passing) if passing else None, rows, console)
        if best and won:
            write_atomically(best, labelled[won.label] + "\n")
        elif best:
            if not is_stream(best):
                best.unlink(missing_ok=True)  # an earlier sweep's
            codes.append(Exit.VERDICT)
    if rows and out:
        write_atomically(out / "sweep.csv", trade_off.as_csv(rows))
        if plot := trade_off.as_svg(rows):
            write_atomically(out / "sweep.svg", plot)
        else:
            (out / "sweep.svg").unlink(missing_ok=True)  # an earlier sweep's
    codes += [Exit.ERROR for row in rows if row.verdict == "error"]
    return min(codes, key=lambda code: (code < 128, code == Exit.VERDICT, code), default=Exit.OK)


def _write_artifacts(artifacts: dict[str, bytes | Path], folder: Path, debug: bool) -> list[int]:
    from sway.files import write_atomically

    try:
        for name, content in artifacts.items():
            write_atomically(folder / name, content)
    except InputError as error:
        return [report_error(error, debug=debug)]
    return []
