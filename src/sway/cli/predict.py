import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from sway.cli.command import command
from sway.cli.flags import NoCache, TrustRemoteCode
from sway.errors import InputError, quoted


@command
def predict(
    head: Annotated[
        Path, typer.Argument(metavar="HEAD", help="A head.safetensors that linear_head saved.")
    ],
    file: Annotated[str, typer.Argument(metavar="FILE", help="The texts: any item file.")],
    out: Annotated[
        Path | None,
        typer.Option("--out", metavar="F", help="Write to this .jsonl, .json or .csv, not stdout."),
    ] = None,
    guard_threshold: Annotated[
        float | None,
        typer.Option("--guard-threshold", metavar="N", help="Replaces the head's own."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option("--model", metavar="M", help="The head's encoder or fine-tune, if it moved."),
    ] = None,
    device: Annotated[
        str, typer.Option("--device", metavar="D", help="auto, cpu, mps, cuda or cuda:N.")
    ] = "auto",
    no_cache: NoCache = False,
    trust_remote_code: TrustRemoteCode = False,
) -> None:
    """Classify texts with a saved linear head."""
    from sway.cache import Cache, cache_folder
    from sway.cli.progress import progress_events
    from sway.files import check_writable, write_atomically
    from sway.models.protocol import Resident
    from sway.probes.linear_head.applying import Query, predictions
    from sway.probes.linear_head.saved import SavedHead
    from sway.results.text import JSON_ESCAPE, no_ci_commands, printable
    from sway.runner.context import RunContext
    from sway.suite.context import LoadContext
    from sway.suite.items import load_items
    from sway.suite.load import models_from_flags

    saved, reading = SavedHead.load(head), LoadContext("sway predict")
    if guard_threshold is not None:
        if saved.guard_class is None:
            raise InputError(f'{head}: it has no guard class. Fit it again with "guard_class".')
        if not 0 <= guard_threshold <= 1:
            raise InputError(f"--guard-threshold is {guard_threshold:g}. Give one from 0 to 1.")
        saved = replace(saved, guard_threshold=guard_threshold)
    elif saved.guard_class and saved.guard_threshold is None:
        reading.note(
            f"the guard class {quoted(saved.guard_class)} has no threshold, so it is given "
            "whenever it is likeliest. Set one with --guard-threshold."
        )
    try:
        rows = load_items(file, Query, reading)
        model = model and reading.adapter(model)
    except ValueError as error:
        raise InputError(str(error)) from None
    if out:
        if out.suffix.lower() in (".tsv", ".xlsx", ".parquet"):
            raise InputError(f"{out}: predictions are written as .jsonl, .json or .csv. Name one.")
        check_writable(out, inputs=[head, *reading.found])
    options = {"device": device, "trust_remote_code": trust_remote_code}
    models, events = models_from_flags("sway predict", {"ft": options}), progress_events()
    cache = Cache(None if no_cache else cache_folder(), events)
    records = list(
        predictions(saved, rows, RunContext(0, models, cache, events, Resident()), model)
    )
    cache.trim()
    for note in dict.fromkeys([*reading.notes, *events.run_notes, *events.notes]):
        typer.echo(printable(f"note: {note}"), err=True)
    if out and out.suffix.lower() == ".csv":
        text = _as_csv(records)
    elif out and out.suffix.lower() == ".json":
        text = json.dumps(records, indent=1) + "\n"
    else:
        text = "".join(json.dumps(record) + "\n" for record in records)
    if not out or out.suffix.lower() != ".csv":
        text = no_ci_commands(text, JSON_ESCAPE)
    if out:
        write_atomically(out, text)
    else:
        typer.echo(text, nl=False)


def _as_csv(records: list[dict[str, Any]]) -> str:
    """A column for each class's probability."""
    from sway.results.text import csv_text

    for record in records:
        record |= {f"p({name})": p for name, p in record.pop("probabilities").items()}
    columns = list({name: None for record in records for name in record})
    return csv_text([columns, *(map(record.get, columns) for record in records)])
