"""What `sway compare` found, as the same page as a report's."""

from collections.abc import Iterator, Sequence

from sway.errors import listing, plural, quoted
from sway.render import questions
from sway.render.comparison import counted
from sway.render.pages import items
from sway.render.pages.layout import Page, Panel, Section, key_of
from sway.render.summary import sentence
from sway.results.comparison import Comparison, ProbeComparison, SideBySide, Status
from sway.results.exhibits import Table
from sway.results.report import Verdict
from sway.results.text import number, upper_bound

_WORDS: dict[Status, tuple[str, Verdict, str]] = {
    "regression": ("Worse", "fail", "It got worse, by more than chance explains."),
    "improvement": ("Better", "pass", "It got better, by more than chance explains."),
    "changed": ("Moved", "warn", "It changed by more than chance explains, for better or worse."),
    "unchanged": ("Same", "skip", "No change that matters was shown."),
    "untested": ("Untested", "warn", ""),
    "new": ("New", "skip", ""),
}


def render(comparison: Comparison, answers: Sequence[SideBySide]) -> str:
    names, sections = [probe.name for probe in comparison.probes], []
    for probe, own in zip(comparison.probes, answers, strict=True):
        key = key_of(probe.name if names.count(probe.name) == 1 else f"{probe.name} {probe.kind}")
        values = {
            name: f"value {number(was)} before, {number(now)} now"
            for name, (was, now) in own.values.items()
        }
        listings = items.listings(key, own.exhibits, values)
        sections.append(_section(key, probe, questions.question_of(own.latest), listings))
    tone, headline, reason, deciding = _conclusion(comparison, sections)
    subjects = {"before": comparison.baseline, "now": comparison.candidate}
    return Page(
        title=f"Comparison: {headline}",
        tone=tone,
        headline=headline,
        reason=reason,
        deciding=deciding,
        subjects=[(label, name) for label, name in subjects.items() if name],
        sections=sections,
        notes=comparison.notes,
        overview=Table(
            title="",
            columns=["status", "statistic", "before", "now", "paired items", "p after Holm"],
            rows=[
                [p.status, p.statistic, p.baseline, p.candidate, p.num_paired, _p(p)]
                for p in comparison.probes
            ],
        ),
    ).as_html()


def _conclusion(
    comparison: Comparison, sections: list[Section]
) -> tuple[Verdict, str, str, list[Section]]:
    pairs = list(zip(comparison.probes, sections, strict=True))
    if worse := [section for probe, section in pairs if probe.status == "regression"]:
        return "fail", "Worse than before: do not ship it yet", "It regressed on:", worse
    if unmet := [section for probe, section in pairs if probe.candidate_verdict != "pass"]:
        reason = "No regression was shown, but in the newer run the answer is not yes to:"
        return "warn", "Not shown to be worse, but it does not pass", reason, unmet
    if all(probe.p_value is None or probe.status == "untested" for probe in comparison.probes):
        return "warn", "Nothing could be tested", "That it passes is all that is known.", []
    if better := [section for probe, section in pairs if probe.status == "improvement"]:
        return "pass", "Better than before", "No regression was shown, and it improved on:", better
    return "pass", "Not shown to be worse", "It passes, and no regression was shown.", []


def _section(
    key: str, probe: ProbeComparison, question: str, listings: list[items.Listing]
) -> Section:
    word, tone, _ = _WORDS[probe.status]
    moved: list[list[str | int | float | None]] = [
        [item.id, item.text, item.baseline, item.candidate] for item in probe.moved_most
    ]
    table = Table(title="Moved most", columns=["id", "item", "before", "now"], rows=moved)
    facts = [sentence(probe.message)]
    if probe.baseline is not None and probe.candidate is not None:
        facts.append(f"{probe.statistic}: {number(probe.baseline)} to {number(probe.candidate)}")
    if p := _p(probe):
        facts.append(f"p = {p} after Holm, on {plural(probe.num_paired, 'paired item')}")
    return Section(
        key=key,
        name=probe.name,
        kind=probe.kind,
        question=question,
        tone="warn" if probe.only_flipped else tone,
        word=word,
        answer=list(_answer(probe)),
        listings=listings,
        facts=facts,
        panels=[Panel(table.title, table=table)] if moved else [],
    )


def _answer(probe: ProbeComparison) -> Iterator[str]:
    if probe.worse_topics:  # its mean may even have risen
        topics = listing(quoted(worse.topic) for worse in probe.worse_topics)
        yield f"It got worse on {topics}, by more than chance explains."
    else:
        plain = _WORDS[probe.status][2] if probe.p_value is not None else ""
        yield plain or sentence(probe.message)
    if (answers := probe.answers) and (answers.num_worse or answers.num_better):
        yield counted(answers, probe.statistic)
    if probe.baseline_verdict and probe.candidate_verdict:
        verdicts = (probe.baseline_verdict, probe.candidate_verdict)
        was, now = (questions.WORDS[verdict].lower() for verdict in verdicts)
        change = f"is still {now}" if was == now else f"was {was}, and is now {now}"
        yield f"The answer to this question {change}."


def _p(probe: ProbeComparison) -> str | None:
    return None if probe.p_adjusted is None else upper_bound(probe.p_adjusted, 2)
