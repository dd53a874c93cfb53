from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from sway.cli.command import command
from sway.cli.flags import AdapterFlag, Sample, SuiteFlags, SuitePath, TrustRemoteCode
from sway.errors import plural

if TYPE_CHECKING:
    from sway.models.protocol import ItemPreview
    from sway.suite.load import Suite

Show = Annotated[
    int | None,
    typer.Option(
        "--show",
        metavar="N",
        min=1,
        help="Print each probe's first N items as the model will read them, with the scored "
        "tokens marked. Loads the tokenizer, and checks every item with it.",
    ),
]


@command
def validate(
    suite: SuitePath,
    adapter: AdapterFlag = None,
    sample: Sample = None,
    show: Show = None,
    trust_remote_code: TrustRemoteCode = False,
) -> None:
    """Check a suite, its data and its adapter's files. Loads no model."""
    from sway.cli.execution import describe, open_suite

    opened = open_suite(SuiteFlags(suite, adapter, sample=sample))
    shown = list(_previews(opened, show, trusted=trust_remote_code)) if show else []
    describe(opened)
    for line in shown:
        typer.echo(line)


def _previews(suite: "Suite", count: int, *, trusted: bool) -> Iterator[str]:
    from sway.events import Events
    from sway.models.locating import locate_pair
    from sway.results.text import printable
    from sway.runner.plan import asked_by, check_trust, plan, requests_of

    probes, events = plan(suite).model_users, Events()
    if not any(probe.measurements() for probe in probes):
        yield "note: --show has nothing to show, since no probe gives items to a language model."
        return
    if suite.models.engines or suite.models.recording:
        yield "note: --show has nothing to show, since sway does not tokenise for this model."
        return
    check_trust(suite, trusted=trusted)
    sources = locate_pair(suite.models, events)
    names = [probe.name for probe in probes for _ in asked_by(probe, sources.model)]
    previews = sources.model.preview(requests_of(suite, probes, sources), count)
    yield from (printable(f"note: {note}") for note in events.notes)
    yield "\nScored tokens are between ⟦ and ⟧. A last ⟦…⟧ is the prediction of the next token."
    for name, preview in zip(names, previews, strict=True):
        for item in preview.items:
            counts = f"{plural(item.tokens, 'token')}, {item.scored:,} scored"
            yield "\n" + printable(f"{name}: {item.place} ({counts})")
            yield "  " + _marked(item)
        yield from (printable(f"note: {name}: {note}") for note in preview.notes)


def _marked(item: "ItemPreview") -> str:
    from sway.results.text import printable

    def lines(text: str) -> str:
        return "\n  ".join(map(printable, text.split("\n")))

    runs = [*item.runs, *[("…", True)] * item.scores_next]
    return "".join(
        typer.style(f"⟦{lines(text)}⟧", fg="green") if scored else lines(text)
        for text, scored in runs
    )
