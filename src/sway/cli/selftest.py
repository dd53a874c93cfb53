from pathlib import Path
from typing import Annotated

import typer

from sway.cli.command import Exit, command

JsonFlag = Annotated[
    Path | None, typer.Option("--json", metavar="FILE", help="Write the scorecard as JSON.")
]
SeedFlag = Annotated[int, typer.Option("--seed", metavar="N", min=0, help="Seeds the world.")]


@command
def selftest(json: JsonFlag = None, seed: SeedFlag = 0) -> int:
    """Grade the hierarchy metrics on planted truth."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from sway.files import check_writable, takes_stdout, write_atomically
    from sway.probes.sae.hierarchy.selftest import selftest as grade
    from sway.results.text import cell

    if json:
        check_writable(json)
    card = grade(seed)
    table = Table("", "#", "check", "margin", "tightest condition", box=None, padding=(0, 1, 0, 0))
    table.columns[1].justify = table.columns[3].justify = "right"
    for check in (*card.checks, *card.detectors):
        tight = check.conditions[0]
        untrue = [f"untrue: {fact}" for fact, holds in check.facts.items() if not holds]
        detail = f"{tight.what} {cell(tight.value)} {tight.relation} {cell(tight.limit)}"
        table.add_row(
            Text("PASS", "green") if check.passed else Text("FAIL", "bold red"),
            str(check.number),
            f"{check.name}*" if check.role == "blind_spot" else check.name,
            f"{check.margin:+.2f}",
            "; ".join(untrue) or detail,
        )
    console = Console(highlight=False, stderr=takes_stdout(json))
    console.print(table)
    console.print(
        "\n* These plants look like true edges, or like none, and pass when they are missed."
    )
    console.print("The last four checks plant them with texts and shared directions. Known limits:")
    for name, effect in card.known_limits.items():
        console.print(f"  {name}: {effect}")
    detected = sum(check.passed for check in card.detectors)
    tally = (
        f"{card.passed}/{card.total} checks pass, and {detected}/{len(card.detectors)} detectors"
    )
    console.print(f"\n{tally} (seed {seed}).", style="bold")
    if json:
        write_atomically(json, card.as_json())
    return Exit.OK if all(c.passed for c in (*card.checks, *card.detectors)) else Exit.VERDICT
