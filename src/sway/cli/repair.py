import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sway.cli.command import Debug, Exit, command, report_error
from sway.cli.flags import (
    AdapterArgument,
    AllowCode,
    ModelFlags,
    NoCache,
    Sample,
    Seed,
    TrustRemoteCode,
)
from sway.errors import InputError

if TYPE_CHECKING:
    from sway.repair.run import Repaired
    from sway.suite.items import Items

_SEEN = (
    "If the original was trained on these test items, its figures flatter it, and the repair may "
    "have kept memorised answers rather than the skill. Give unseen items with --heldout FILE."
)


@command
def repair(
    adapter: AdapterArgument,
    data: Annotated[
        str,
        typer.Option("--data", metavar="F", help="Items like the training data, or that file."),
    ],
    out: Annotated[
        Path,
        typer.Option(
            "--out", metavar="DIR", help="The new adapter's folder. Reports go in DIR-report."
        ),
    ],
    keep: Annotated[
        str | None,
        typer.Option(
            "--keep",
            metavar="F",
            help="Prompts and texts on which it must be as its base. Unset: a built-in pack.",
        ),
    ] = None,
    heldout: Annotated[
        str | None,
        typer.Option("--heldout", metavar="F", help="Test on these items, which it never saw."),
    ] = None,
    tolerance: Annotated[
        float,
        typer.Option(
            "--tolerance",
            metavar="N",
            help="The accepted fall in accuracy; for plain text, the share of the gain.",
        ),
    ] = 0.1,
    steps: Annotated[
        int, typer.Option("--steps", metavar="N", min=1, help="The most steps of training.")
    ] = 60,
    json: Annotated[
        Path | None,
        typer.Option("--json", metavar="F", help="Write what was found, whatever the outcome."),
    ] = None,
    seed: Seed = 0,
    sample: Sample = None,
    no_cache: NoCache = False,
    trust_remote_code: TrustRemoteCode = False,
    allow_code: AllowCode = False,
    debug: Debug = False,
    *,
    model: ModelFlags,
) -> int:
    """Mend an adapter that spills over, forgets or never stops.

    Exits 1, and writes no adapter, unless held-out items show that the harm is lower and the task
    is kept.
    """
    from rich.console import Console

    from sway.cli.progress import progress_events
    from sway.cli.signals import Stopped, held_signals
    from sway.files import beside, check_writable, move_into_place, takes_stdout, write_atomically
    from sway.render.repair import show
    from sway.repair.job import Job, split_keep
    from sway.repair.splitting import split
    from sway.runner.run import RunOptions
    from sway.stats.arrays import generator
    from sway.suite.context import adapter_argument

    if not 0 < tolerance < 1:
        raise InputError(
            f"--tolerance is {tolerance:g}. Give a share between 0 and 1, such as 0.1."
        )
    models = model.as_models(adapter_argument(adapter), trust_remote_code=trust_remote_code)
    if "base" in models and "base" not in models["base"]:
        raise InputError(
            f"--base: {model.base} is an adapter or a file, and a repair needs the model that "
            f"{adapter} was trained on. Name that model's folder or Hub id, or leave --base out."
        )
    items = _read(data, "--data", sample)
    unseen = None if heldout is None else _read(heldout, "--heldout", sample)
    if unseen and type(unseen[0]) is not type(items[0]):
        raise InputError("--data and --heldout must both have answers, or both be plain text.")
    task = split(items, generator(seed, "split"), "--data", unseen)
    job = Job(models, task, split_keep(keep, seed), keep is not None, tolerance, steps, seed)
    options = RunOptions(
        progress_events(),
        trust_remote_code=trust_remote_code,
        allow_code=allow_code,
        cache=not no_cache,
        debug=debug,
    )
    if json and json.resolve().is_relative_to(out.resolve()):
        raise InputError(f"{json}: {out} is to hold the adapter alone. Name a file outside it.")
    if json:
        check_writable(json, inputs=[Path(name) for name in (data, keep, heldout) if name])
    with held_signals() as signals, beside(out) as scratch:
        try:
            with signals.stopping():
                from sway.repair.run import repair as run

                found = run(job, scratch, options)
        except Stopped:
            typer.echo("The repair was stopped, and nothing was written.", err=True)
            return signals.codes[0]
        writes: list[Callable[[], None]] = []
        if repaired := found.summary.outcome == "repaired":
            if heldout is None:
                found.summary.notes.append(_SEEN)
            move_into_place(scratch / "repaired", out)
            writes.append(partial(_write_reports, found, scratch / "repaired", out))
        if json:
            writes.append(partial(write_atomically, json, found.summary.as_json()))
        codes = []
        for write in writes:
            try:
                write()
            except InputError as error:  # the adapter matters more than its reports
                codes.append(report_error(error, debug=debug))
    show(found.summary, console := Console(highlight=False, stderr=takes_stdout(json)))
    if not repaired:
        console.print("No adapter was written.")
    elif codes:
        console.print(f"Wrote {out}.", markup=False)
    else:
        console.print(f"Wrote {out}, and its reports in {_reports_folder(out)}.", markup=False)
    return next(iter(signals.codes + codes), Exit.OK if repaired else Exit.VERDICT)


def _read(name: str, flag: str, sample: int | None) -> "Items[Any]":
    from sway.heldout import TRIPLES, read_heldout

    found = read_heldout(name, flag, sample)
    if found.learning == TRIPLES:
        raise InputError(
            f"{flag}: these are preference pairs, which a repair cannot fit. Give each prompt "
            'with its chosen answer as "completion".'
        )
    return (found.questions or found.items).without_copies()


def _reports_folder(out: Path) -> Path:
    """The reports quote the user's items, and an adapter's folder is what people publish."""
    return out.with_name(f"{out.name}-report")


def _write_reports(found: "Repaired", draft: Path, out: Path) -> None:
    from sway.files import write_atomically
    from sway.render.formats import render

    report = found.reports["repaired"]
    report.provenance.ft = str(out.absolute())
    for result in report.probes:  # which names the adapter where it was judged
        result.advice = result.advice.replace(
            shlex.quote(str(draft.absolute())), shlex.quote(report.provenance.ft)
        )
    folder = _reports_folder(out)
    write_atomically(folder / "repair.json", found.summary.as_json())
    write_atomically(folder / "report.html", render(report, "html"))
    report.save(folder / "report.json")
    found.reports["original"].save(folder / "original.json")
