from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sway.cli.command import command
from sway.cli.flags import Gate, RunFlags, Seed
from sway.cli.gate import as_gate
from sway.cli.ranks import led_by_rank_zero
from sway.errors import InputError, listing, plural

if TYPE_CHECKING:
    from sway.audit.run import Audit


@command
@led_by_rank_zero
def audit(
    train: Annotated[
        str, typer.Argument(metavar="TRAIN", help="The training data, in any layout and format.")
    ],
    heldout: Annotated[
        str | None,
        typer.Option("--heldout", metavar="F", help="Held-out items, to look for leaks and gaps."),
    ] = None,
    base: Annotated[
        str | None,
        typer.Option(
            "--base", metavar="MODEL", help="Count tokens with its tokenizer and chat template."
        ),
    ] = None,
    max_length: Annotated[
        int | None,
        typer.Option(
            "--max-length",
            metavar="N",
            min=1,
            help="The most tokens of a row that the trainer keeps. Unset: the base's context.",
        ),
    ] = None,
    chat_template: Annotated[
        bool, typer.Option("--chat-template", help="Count plain text under the chat template too.")
    ] = False,
    clean: Annotated[
        Path | None,
        typer.Option(
            "--clean",
            metavar="OUT",
            help="Write a copy without the faulty rows, and list those in OUT.left-out.csv.",
        ),
    ] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(
            "--column",
            metavar="FIELD=COLUMN",
            help="The column that holds a field, as in prompt=mr. May be repeated.",
        ),
    ] = None,
    accept: Annotated[
        list[str] | None,
        typer.Option(
            "--accept",
            metavar="KIND",
            help="A kind of finding that is meant to be there. May be repeated.",
        ),
    ] = None,
    no_models: Annotated[
        bool, typer.Option("--no-models", help="Leave out the checks that run a model.")
    ] = False,
    max_embedded: Annotated[
        int | None,
        typer.Option("--max-embedded", metavar="N", help="The most rows that label_noise reads."),
    ] = None,
    max_grounded: Annotated[
        int | None,
        typer.Option("--max-grounded", metavar="N", help="The most rows that unsupported reads."),
    ] = None,
    seed: Seed = 0,
    gate: Gate = False,
    *,
    flags: RunFlags,
) -> int:
    """Find faults in training data, with no trained model.

    Leaks, conflicts, wrong labels, shortcuts, stock text and broken rows are listed by line.
    Without --gate, it exits 0 whatever it finds.
    """
    from sway.audit.cleaning import check_destination, check_new
    from sway.cli.execution import execute
    from sway.cli.progress import progress_events
    from sway.cli.report_paths import reports_asked
    from sway.files import takes_stdout
    from sway.models.stamps import Stamp
    from sway.probes.data_audit.probe import DataAudit
    from sway.results.text import printable
    from sway.suite.load import suite_from_flags

    if base is None and (max_length or chat_template):
        named = "--max-length" if max_length else "--chat-template"
        raise InputError(f"{named} is about tokens. Also pass --base, the model that counts them.")
    fields = {
        "train": _source(train, columns),
        "heldout": None if heldout is None else _source(heldout, columns),
        "tokenizer": base,
        "max_length": max_length,
        "accept": [kind for given in accept or () for kind in given.split(",")],
        "use_models": not no_models,
        "max_embedded": max_embedded,
        "max_grounded": max_grounded,
    }
    entry = {"name": "data_audit", "kind": "data_audit"}
    entry |= {name: value for name, value in fields.items() if value is not None}
    options = {"chat_template": chat_template, "trust_remote_code": flags.trust_remote_code}
    models = {"ft": {name: True for name, is_set in options.items() if is_set}}
    stamp = Stamp.of(Path(train))
    with progress_events().task("reading the data"):
        data = {"models": models, "defaults": {"seed": seed}, "suite": [entry]}
        suite = suite_from_flags("sway audit", data)
    (probe,) = suite.probes
    assert isinstance(probe, DataAudit)
    reports = [path for _, path in reports_asked(flags)]
    if clean:
        check_destination(probe.train, clean, suite.files)
        check_new(_list_beside(clean), suite.files)
        if {clean.resolve(), _list_beside(clean).resolve()} & {path.resolve() for path in reports}:
            raise InputError(f"{clean}: a report would be written here too. Choose another name.")
    report, code = execute(suite, flags)
    if clean and probe.audit and not report.incomplete and report.verdict != "error":
        stamp.confirm()
        typer.echo(printable(_write_clean(probe.audit, clean)), err=takes_stdout(*reports))
    return as_gate(report, code) if gate else code


def _source(path: str, columns: list[str] | None) -> Any:
    pairs = [given.partition("=") for given in columns or ()]
    if wrong := [field for field, _, column in pairs if not column]:
        raise InputError(f'--column: "{wrong[0]}" names no column. Write it as in prompt=question.')
    return (
        {"path": path, "columns": {field: column for field, _, column in pairs}} if pairs else path
    )


def _list_beside(clean: Path) -> Path:
    return clean.with_name(f"{clean.name}.left-out.csv")


def _write_clean(found: "Audit", clean: Path) -> str:
    """Returns what to tell the user."""
    from sway.audit.cleaning import write_without
    from sway.files import write_new
    from sway.probes.data_audit.evidence import left_out_csv

    train, dropped = found.train, set(found.to_drop.tolist())
    if dropped.issuperset(train.lines):
        raise InputError(
            f"{clean} was not written: every row is flagged. Mend the rows, or pass --accept KIND."
        )
    write_without(train, dropped, clean)
    write_new(_list_beside(clean), left_out_csv(found))
    by_kind: Counter[str] = Counter()
    for one in found.flags:
        by_kind[one.kind] += len(one.to_drop)
    kept = len(train) + len(train.bad) + len(train.left_out) - len(dropped)
    said = f"Wrote {plural(kept, 'row')} to {clean}."
    if dropped:
        why = listing((f"{count:,} {kind}" for kind, count in (+by_kind).most_common()), 10)
        said += f" Left out {len(dropped):,} ({why}), listed in {_list_beside(clean)}."
    stopping = [one for one in found.flags if one.stops_gate]
    unmended = [
        one.kind
        for one in stopping
        if one.kind in found.sampled
        or not len(one.to_drop)
        or (one.kind == "shortcut" and len(one.to_drop) < len(one.lines))
    ]
    if unmended:
        said += f" That does not mend {listing(dict.fromkeys(unmended), 10)}: see what to do above."
    return said
