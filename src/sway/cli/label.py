from pathlib import Path
from typing import Annotated

import typer

from sway.cli.command import command
from sway.errors import InputError, did_you_mean, listing, plural, quoted
from sway.results.text import printable

_USUAL_ITEMS = 100


@command
def label(
    source: Annotated[Path, typer.Argument(metavar="R.json", help="A report from --json.")],
    out: Annotated[Path, typer.Option("--out", metavar="F", help="The page to write.")] = Path(
        "label.html"
    ),
    name: Annotated[
        str | None,
        typer.Option(
            "--probe",
            metavar="NAME",
            help="Whose answers. By default, the first that needs labels, or else the first.",
        ),
    ] = None,
    items: Annotated[
        int | None,
        typer.Option(
            "--items",
            metavar="N",
            min=1,
            help=f"How many. By default {_USUAL_ITEMS}, or more if the verdict needs more.",
        ),
    ] = None,
) -> None:
    """Write a page on which people label answers, to correct a judge."""
    from sway.files import check_writable, write_atomically
    from sway.render.pages import labelling
    from sway.results.report import Report

    check_writable(out, inputs=[source])
    if out.suffix.lower() not in (".html", ".htm", ""):
        raise InputError(f"{out}: this writes a web page. Give a name that ends in .html.")
    results = {r.name: r for r in Report.load(source).probes if labelling.can_be_labelled(r)}
    if not results:
        raise InputError(
            f"{source}: it has no answers to label. Give the report of a run with a task_accuracy "
            "probe of written answers, or with a win_rate probe."
        )
    if name is not None and name not in results:
        hint = did_you_mean(name, results, "Probes with answers to label")
        raise InputError(f"{source}: it has no answers to label under {quoted(name)}. {hint}")
    needed = {
        result.name: max(asked)
        for result in results.values()
        if (asked := [c.items_to_label for c in result.checks if c.items_to_label is not None])
    }
    result = results.pop(name or next(iter(needed or results)))
    cards = labelling.cards_of(result, items or max(_USUAL_ITEMS, needed.get(result.name, 0)))
    if not cards:
        raise InputError(
            f"{source}: {quoted(result.name)} has nothing left to label. Every answer has a label, "
            "or is the same as the one that it is compared with."
        )
    write_atomically(out, labelling.render(result, cards))
    steps = sum(len(card.steps) for card in cards)
    said = (
        f"Wrote {out}, which asks for {plural(steps, 'label')} on {plural(len(cards), 'item')} of "
        f'{quoted(result.name)}. Add the file that it saves to that probe\'s "human_labels".'
    )
    if results and name is None:
        said += f" For {listing(map(quoted, results))}, give --probe NAME."
    typer.echo(printable(said), err=True)
