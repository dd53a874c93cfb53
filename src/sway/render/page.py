"""The report as one HTML file, with no script and nothing to fetch."""

from collections.abc import Iterator
from dataclasses import dataclass

from markupsafe import Markup

from sway.render import examples, page_examples, plots, summary
from sway.render.templating import fill
from sway.results.exhibits import Bars, Curves, Heatmap, Table
from sway.results.report import Null, ProbeResult, Report, judged
from sway.results.text import null_name, number

_MAX_ROWS = 100


@dataclass(frozen=True)
class Panel:
    """A picture or a table, under a title."""

    title: str
    svg: Markup | None = None
    table: Table | None = None
    remark: str = ""


def render(report: Report) -> str:
    return fill(
        "report.html.jinja",
        report=report,
        results=judged(report.probes),
        settings=[result for result in report.probes if result.category is None],
        summary=summary,
        panels=lambda result: [*_nulls(result), *_exhibits(result)],
        examples=page_examples,
        texts_of=examples.texts_of,
    )


def _nulls(result: ProbeResult) -> Iterator[Panel]:
    for null in (result.null, *(check.null for check in result.checks)):
        if null and null.draws:
            title = f"Against {null_name(null.method)}"
            yield Panel(title, Markup(plots.null_svg(null)), remark=_caption(null))


def _caption(null: Null) -> str:
    said = []
    if null.statistic:
        said.append(f"Shown: {null.statistic}.")
    if null.num_items:
        said.append(f"Both measured on the same {null.num_items:,} items.")
    if min(null.draws) == max(null.draws):
        said.append(f"Every draw is {number(null.draws[0])}.")
    return " ".join(said)


def _exhibits(result: ProbeResult) -> Iterator[Panel]:
    """Pictures first, then tables. What is empty is left out."""
    for exhibit in sorted(result.exhibits, key=lambda exhibit: isinstance(exhibit, Table)):
        match exhibit:
            case Bars() if exhibit.values:
                remark = _more(len(exhibit.values) - plots.MAX_BARS)
                yield Panel(exhibit.title, Markup(plots.bars_svg(exhibit)), remark=remark)
            case Heatmap() if exhibit.rows and exhibit.columns:
                yield Panel(exhibit.title, Markup(plots.heatmap_svg(exhibit)))
            case Curves() if any(series.x for series in exhibit.series):
                yield Panel(exhibit.title, Markup(plots.curves_svg(exhibit)))
            case Table() if exhibit.rows:
                table = exhibit.model_copy(update={"rows": exhibit.rows[:_MAX_ROWS]})
                yield Panel(exhibit.title, table=table, remark=_more(len(exhibit.rows) - _MAX_ROWS))


def _more(count: int) -> str:
    return f"And {count:,} more in the JSON report." if count > 0 else ""
