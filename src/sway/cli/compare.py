from pathlib import Path
from typing import Annotated

import typer

from sway.cli.command import Exit, command
from sway.cli.superseded import COMPARISON, PAGE, superseding
from sway.errors import InputError


@command
def compare(
    baseline: Annotated[
        Path,
        typer.Argument(metavar="A", help="The earlier report, or a folder with one for each seed."),
    ],
    candidate: Annotated[
        Path, typer.Argument(metavar="B", help="The newer report, or such a folder.")
    ],
    fail_on_regression: Annotated[
        bool, typer.Option("--fail-on-regression", help="Exit 1 if any probe regressed.")
    ] = False,
    json: Annotated[
        Path | None, typer.Option("--json", metavar="F", help="Write the comparison as JSON.")
    ] = None,
    html: Annotated[
        Path | None,
        typer.Option("--html", metavar="F", help="Write a page with both runs' answers."),
    ] = None,
) -> int:
    """Compare two saved reports, or two training recipes.

    Did B get worse than A, by more than chance, and on which items?
    """
    from rich.console import Console

    from sway.compare.recipes import compare_recipes, is_one_run, read_seeds, report_files
    from sway.compare.reports import compare as compare_reports
    from sway.files import check_writable, takes_stdout, write_atomically
    from sway.render.comparison import show
    from sway.results.text import JSON_ESCAPE, XML_ESCAPE, no_ci_commands

    if json and html and json.resolve() == html.resolve():
        raise InputError(f"{json}: --json and --html name the same file. Give each its own.")
    with superseding([json], COMPARISON), superseding([html], PAGE):
        for path in filter(None, (json, html)):
            check_writable(path, inputs=[*report_files(baseline), *report_files(candidate)])
        sides = read_seeds(baseline), read_seeds(candidate)
        if is_one_run(baseline) and is_one_run(candidate):
            comparison = compare_reports(sides[0][0], sides[1][0])
        else:
            comparison = compare_recipes(*sides, (str(baseline), str(candidate)))
        if json:
            write_atomically(json, no_ci_commands(comparison.as_json(), JSON_ESCAPE))
        if html:
            from sway.compare.side_by_side import side_by_side
            from sway.render.pages.comparison import render

            page = render(comparison, side_by_side(comparison, *sides))
            write_atomically(html, no_ci_commands(page, XML_ESCAPE))
    show(comparison, Console(highlight=False, stderr=takes_stdout(json) or takes_stdout(html)))
    return Exit.VERDICT if comparison.regressed and fail_on_regression else Exit.OK
