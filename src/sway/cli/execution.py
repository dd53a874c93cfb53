"""Running a suite from the command line: outputs, signals and the exit code."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import typer
from rich.console import Console

from sway.cli.command import Exit
from sway.cli.flags import RunFlags, SuiteFlags
from sway.cli.outputs import output_paths, write_run
from sway.cli.progress import progress_events
from sway.cli.signals import Stopped, held_signals
from sway.errors import InputError, did_you_mean, listing, plural, quoted
from sway.files import scratch_for, takes_stdout
from sway.models.hf.files import latest_checkpoint
from sway.models.locating import as_fine_tune, check_local_files
from sway.render import terminal
from sway.results.report import ProbeResult, Report
from sway.results.text import printable
from sway.runner.plan import plan
from sway.runner.run import RunOptions, SuiteRun
from sway.runner.score import DEFAULT_WEIGHTS
from sway.suite.items import Items
from sway.suite.load import Suite, read_suite


def open_suite(flags: SuiteFlags) -> Suite:
    also_check = None if flags.latest else check_local_files
    suite = read_suite(flags.suite, flags.adapter, also_check, flags.sample)
    if flags.latest:
        if (folder := suite.models.adapter or suite.models.checkpoint) is None:
            raise InputError("--latest needs a training folder. Name one with --adapter.")
        newest, unfinished = latest_checkpoint(Path(folder))
        models = as_fine_tune(suite.models, str(newest))
        passed_over = f"Passed over {listing(path.name for path in unfinished)}: incomplete."
        suite = replace(
            suite,
            models=models,
            notes=(*suite.notes, passed_over) if unfinished else suite.notes,
        )
    return suite.only(flags.only) if flags.only else suite


def describe(suite: Suite, flags: RunFlags | None = None) -> None:
    """Check all that needs no model or network, and list what would run."""
    work = plan(suite)
    if flags and any((flags.json, flags.markdown, flags.junit, flags.html, flags.out)):
        suite = replace(suite, notes=(*suite.notes, "--dry-run writes no report."))
    if work.model_users:
        check_local_files(suite.models)
    for models in work.other_models:
        check_local_files(models)
    lines = [f"{suite.source} is valid: {plural(len(work.probes), 'probe')} to run."]
    for probe in work.probes:
        sizes = [f", {len(value):,} in {name}" for name, value in probe if isinstance(value, Items)]
        lines.append(f"  {probe.name} ({probe.kind}, {probe.category}{''.join(sizes)})")
    for line in (*lines, *(f"note: {note}" for note in (*suite.notes, *work.notes))):
        typer.echo(printable(line))


def parse_weights(text: str | None) -> dict[str, float]:
    weights: dict[str, float] = {}
    for pair in filter(str.strip, (text or "").split(",")):
        name, _, value = (word.strip() for word in pair.partition("="))
        if name not in DEFAULT_WEIGHTS:
            hint = did_you_mean(name, DEFAULT_WEIGHTS, "Categories")
            raise InputError(f"--weights: unknown category {quoted(name)}. {hint}")
        try:
            weights[name] = float(value)
        except ValueError:
            weights[name] = math.nan
        if not 0 <= weights[name] < math.inf:
            raise InputError(f"--weights: {quoted(pair)} needs a number, as in {name}=0.5.")
    return weights


def execute(
    suite: Suite,
    flags: RunFlags,
    weights: Mapping[str, float] | None = None,
    show: Callable[[Report, Console], None] = terminal.show,
    show_result: Callable[[ProbeResult, Console], None] = lambda result, console: None,
) -> tuple[Report, int]:
    """Run, show and save. The exit code leaves the verdicts out of account."""
    paths = output_paths(flags, suite)
    console = Console(highlight=False, stderr=takes_stdout(*(path for _, path in paths)))
    options = RunOptions(
        on_result=lambda result: show_result(result, console),
        events=progress_events(),
        trust_remote_code=flags.trust_remote_code,
        allow_hosts=flags.allow_host or (),
        allow_code=flags.allow_code,
        weights=weights or {},
        cache=not flags.no_cache,
        debug=flags.debug,
    )
    with held_signals() as signals, scratch_for(flags.out) as scratch:
        run = SuiteRun(suite, replace(options, artifacts=scratch))
        try:
            with signals.stopping():
                report = run.execute()
        except Stopped:
            report = run.report()
            report.incomplete = True
        failures = write_run(run.finished(report), paths, flags.out, suite, flags.debug)
    show(report, console)
    errors = [result for result in report.probes if result.verdict == "error"]
    failures += [Exit.INPUT if result.bad_input else Exit.ERROR for result in errors]
    return report, next(iter(signals.codes + sorted(failures)), Exit.OK)
