"""A report as one HTML file, with nothing to fetch."""

from collections.abc import Iterator

from markupsafe import Markup

from sway.render import plots, questions, summary
from sway.render.pages import items
from sway.render.pages.layout import Page, Panel, Section, key_of
from sway.results.exhibits import Bars, Curves, Examples, Heatmap, Table, Tree
from sway.results.report import Null, ProbeResult, Report, judged
from sway.results.text import null_name, number

_MAX_ROWS = 100
_BY_LIKELIHOOD = ("target_lift", "preference_flip", "paraphrase_invariance")
"""These read no answer, and a model whose answers are mostly wrong can pass them."""


def render(report: Report) -> str:
    results, advice = judged(report.probes), questions.Advice()
    sections = [_section(result, advice.new_in(result)) for result in results]
    failed = [section for section in sections if section.tone == "fail"]
    headline, reason = _conclusion(report, has_failed=bool(failed))
    remarks = [summary.sentence(summary.outcome(report))]
    if any(result.null for result in results):
        remarks.append(summary.LEGEND)
    remarks += [f"{r.name} ({r.kind}): {r.message}." for r in report.probes if r.category is None]
    return Page(
        title=f"{report.verdict.upper()}: {report.provenance.suite}",
        tone="fail" if failed else "warn" if report.incomplete else report.verdict,
        headline=f"{headline} ({summary.STOPPED})" if report.incomplete else headline,
        reason=reason,
        deciding=failed or [section for section in sections if section.tone != "pass"],
        subjects=[*summary.subjects(report), ("run", f"{report.created_at:%Y-%m-%d %H:%M %Z}")],
        sections=sections,
        notes=report.notes,
        overview=Table(
            title="",
            columns=["verdict", "statistic", "value", "95% interval", "z", "p"],
            rows=[[r.verdict, r.statistic, *summary.figures(r)] for r in results],
        ),
        remarks=remarks,
        origins=summary.origins(report),
    ).as_html()


def _conclusion(report: Report, *, has_failed: bool) -> tuple[str, str]:
    """A study of structure, such as of an SAE's features, has nothing to ship."""
    categories = {result.category for result in judged(report.probes)}
    if not categories:
        return "Not shown to be ready", "No probe ran."
    is_study = categories == {"structure"}
    if has_failed:
        return "It does not pass" if is_study else "Do not ship it yet", "The answer is not yes to:"
    if report.verdict != "pass":
        return "Not settled" if is_study else "Not shown to be ready", "sway could not settle:"
    if report.incomplete:
        return "Not shown to be ready", "Run the suite to its end."
    learned = {result.kind for result in report.probes if result.category == "attribution"}
    if learned.difference(_BY_LIKELIHOOD):
        return "Ready to ship", "The answer to every question is yes. Only these were asked."
    if learned:
        return (
            "It passes, but is not shown to be ready",
            "The answer to every question is yes, but none asks whether its answers are good.",
        )
    if questions.asks_about_learning(report):
        return "It passes", "The answer to every question is yes."
    return (
        "It passes, but is not shown to be ready",
        "The answer to every question is yes, but none asks whether it learned its task.",
    )


def _section(result: ProbeResult, advice: str) -> Section:
    word, answer = questions.answer_to(result)
    key, blamed = key_of(result.name), items.training_rows(result)
    written = [exhibit for exhibit in result.exhibits if isinstance(exhibit, Examples)]
    is_graded = any(item.value not in (-1, 0, 1) for item in result.items)  # or the tags say it
    values = {item.id: f"value {number(item.value)}" for item in result.items} if is_graded else {}
    return Section(
        key=key,
        name=result.name,
        kind=result.kind,
        question=questions.question_of(result),
        tone=result.verdict,
        word=word,
        answer=answer,
        advice=advice or ("As above." if result.advice else ""),
        listings=items.listings(key, written, values, blamed),
        training_rows=blamed,
        facts=[summary.sentence(result.message), *summary.facts(result)],
        checks=summary.further_checks(result),
        panels=[*_nulls(result), *_exhibits(result)],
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
            case Tree() if exhibit.roots:
                yield Panel(exhibit.title, tree=exhibit)
            case Table() if exhibit.rows:
                table = exhibit.model_copy(update={"rows": exhibit.rows[:_MAX_ROWS]})
                yield Panel(exhibit.title, table=table, remark=_more(len(exhibit.rows) - _MAX_ROWS))


def _more(count: int) -> str:
    return f"And {count:,} more in the JSON report." if count > 0 else ""
