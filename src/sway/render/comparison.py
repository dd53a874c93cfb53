"""What `sway compare` found, for a terminal."""

from collections.abc import Iterator

from rich.console import Console, Group, RenderableType
from rich.text import Text

from sway.errors import listing, plural, quoted
from sway.render.summary import sentence
from sway.render.terminal import labelled, show_notes, table_of, text_of
from sway.render.terminal_examples import block
from sway.results.comparison import AnswerChanges, Comparison, MovedItem, Status
from sway.results.exhibits import Table
from sway.results.labels import CORRECTED
from sway.results.text import number, upper_bound

_BADGES: dict[Status, tuple[str, str]] = {
    "regression": ("WORSE", "bold red"),
    "improvement": ("BETTER", "bold green"),
    "changed": ("MOVED", "bold yellow"),
    "unchanged": ("same", "green"),
    "untested": ("n/a", "dim"),
    "new": ("new", "dim"),
}
_DIRECTIONS = {"worse": "red", "better": "green", "changed": "yellow"}
_MAX_ROWS = 5


def show(comparison: Comparison, console: Console) -> None:
    if comparison.baseline and comparison.candidate:
        console.print(labelled(Text("before", "dim"), text_of(comparison.baseline)))
        console.print(labelled(Text("now", "dim"), text_of(comparison.candidate)), "")
    for probe in comparison.probes:
        body: list[RenderableType] = [
            text_of(f"{probe.name} ({probe.kind})", "bold"),
            text_of(sentence(probe.message)),
        ]
        if probe.baseline is not None and probe.candidate is not None:
            line = f"{probe.statistic}: {number(probe.baseline)} to {number(probe.candidate)}"
            if probe.p_adjusted is not None:
                paired = plural(probe.num_paired, "paired item")
                line += f" on {paired}; p = {upper_bound(probe.p_adjusted, 2)} after Holm"
            body.append(text_of(line))
        others = [topic.message for topic in probe.worse_topics]
        body += [text_of(f"Also: {said}.") for said in others if said not in probe.message]
        if probe.answers:
            body += _answers(probe.answers, probe.statistic)
        elif probe.moved_most and (probe.status != "unchanged" or probe.only_flipped):
            rows: list[list[str | int | float | None]] = [
                [_named(item), item.baseline, item.candidate]
                for item in probe.moved_most[:_MAX_ROWS]
            ]
            body.append(
                table_of(Table(title="", columns=["moved most", "before", "now"], rows=rows))
            )
        badge = ("FLIP", "bold yellow") if probe.only_flipped else _BADGES[probe.status]
        console.print(labelled(Text(*badge), Group(*body)), "")
    show_notes(comparison.notes, console)
    worse = sum(probe.status == "regression" for probe in comparison.probes)
    tested = any(probe.p_value is not None for probe in comparison.probes)
    console.print(
        Text(plural(worse, "regression"), "bold red")
        if worse
        else Text("No regression", "bold green")
        if tested
        else Text("No regression was seen, but nothing could be tested", "bold yellow")
    )
    if flipped := [quoted(probe.name) for probe in comparison.probes if probe.only_flipped]:
        said = f"No longer passing, with no significant change: {listing(flipped, 8)}."
        console.print(text_of(said, "yellow"))


def counted(answers: AnswerChanges, statistic: str) -> str:
    counts = f"{answers.num_worse:,} got worse and {answers.num_better:,} got better"
    if not answers.num_worse and not answers.num_better:
        counts = f"{len(answers.flipped):,} flipped" if answers.flipped else "none flipped"
    if statistic.endswith(CORRECTED):  # so the counts may point the other way
        counts += ", but that is the judge's word wherever people have not labelled both"
    return f"Of {plural(answers.num_paired, 'answer')}, {counts}."


def _answers(answers: AnswerChanges, statistic: str) -> Iterator[RenderableType]:
    yield Text(counted(answers, statistic))
    for one in answers.flipped[:_MAX_ROWS]:
        texts = {"prompt": one.prompt}
        if one.reference is not None:
            texts["reference"] = one.reference
        texts |= {"before": one.baseline_answer, "now": one.candidate_answer}
        finding = f"{one.direction}, {number(one.baseline)} to {number(one.candidate)}"
        if one.baseline_answer == one.candidate_answer:
            finding += ", for the same answer"
        yield ""
        yield block(texts, ": ".join(filter(None, (finding, one.note))), _DIRECTIONS[one.direction])
    if (more := len(answers.flipped) - _MAX_ROWS) > 0:
        yield Text(f"  and {more:,} more, which --json FILE lists", "dim")


def _named(item: MovedItem) -> str:
    """Items made from one template start alike, so an id that the user gave is shown too."""
    own_id = item.content and not item.id.startswith(f"{item.content}#")
    return f"{item.id}: {item.text}" if own_id and item.text else item.text or item.id
