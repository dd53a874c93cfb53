"""The tables and pictures of `linear_head`."""

from collections.abc import Iterator, Sequence

from sway.probes.linear_head.evidence import AtBestC, LinearHeadEvidence, Metrics
from sway.results.exhibits import Bars, Curves, Exhibit, Heatmap, Series, Table
from sway.results.text import excerpt, rounded_up

Cell = str | int | float | None


def exhibits(found: LinearHeadEvidence) -> list[Exhibit]:
    """Those that have anything to show."""
    return [
        *(table for table in _tables(found) if isinstance(table, Bars) or table.rows),
        *(plot for plot in _pictures(found) if isinstance(plot, Heatmap) or plot.series),
    ]


def _tables(found: LinearHeadEvidence) -> Iterator[Table | Bars]:
    yield _summary(found)
    yield f1_by_class(found)
    if set(found.fold_c) == {found.best_c}:
        yield _thresholds("Answering only at or above a confidence", found)
    else:  # C sets the scale of confidence, so a threshold does not carry from one C to another
        yield _thresholds("Answering only at or above a confidence, at each fold's own C", found)
        title = f"At the saved head's C of {found.best_c:g}: choose its threshold here"
        yield _thresholds(title, found.at_best_c)
    families: list[list[Cell]] = [
        [excerpt(name, 30), tag.count, tag.accuracy, tag.guard_false_positives]
        for name, tag in found.by_tag.items()
    ]
    yield _table("Contrast families", ["tag", "rows", "accuracy", "false guard"], families)
    changes: list[list[Cell]] = [
        [name, other.accuracy, len(other.fixed), len(other.broken), rounded_up(other.grouped_p)]
        for name, other in {"baseline": found.baseline, "base model": found.versus_base}.items()
        if other
    ]
    columns = ["against", "its accuracy", "fixed", "broken", "p, by group"]
    yield _table("What the head changes", columns, changes)
    encoders: list[list[Cell]] = [
        [
            name,
            r.accuracy,
            r.macro_f1,
            len(r.versus.broken),
            len(r.versus.fixed),
            rounded_up(r.p_value),
        ]
        for name, r in found.encoders.items()
    ]
    if encoders:
        first: list[Cell] = [found.embedding.model, found.accuracy, found.macro_f1, *[None] * 3]
        columns = ["encoder", "accuracy", "macro F1", "fixes", "breaks", "p"]
        yield _table("Encoders on the same folds, against the first", columns, [first, *encoders])


def f1_by_class(found: Metrics) -> Bars:
    scores = {name: score.f1 for name, score in found.per_class.items() if score.support}
    weakest = sorted(scores, key=scores.__getitem__)
    return Bars(
        title="F1 by class, weakest first",
        labels=weakest,
        values=[scores[name] for name in weakest],
    )


def _summary(found: LinearHeadEvidence) -> Table:
    parts: list[tuple[str, Metrics | None]] = [
        ("all rows", found),
        *found.subsets.items(),
        ("base model", found.base),
        ("holdout", found.holdout),
    ]
    rows: list[list[Cell]] = [
        [excerpt(name, 20), m.num_examples, m.accuracy, m.macro_f1, m.ece, m.guard_false_positives]
        for name, m in parts
        if m
    ]
    if set(found.fold_c) != {found.best_c}:
        (point,) = (point for point in found.by_c if point.c == found.best_c)
        scores = point.mean_accuracy, point.mean_macro_f1, found.at_best_c.ece
        rows.insert(1, ["saved head's C", found.num_examples, *scores, None])
    guard = f' (a false guard is a wrong "{found.guard_class}")' if found.guard_class else ""
    columns = ["on", "rows", "accuracy", "macro F1", "ECE", "false guard"]
    return _table(f"Scores{guard}", columns, rows)


def _thresholds(title: str, found: Metrics | AtBestC) -> Table:
    recall = {point.threshold: point.recall for point in found.guard_sweep}
    rows = [
        [a.threshold, a.coverage, a.accuracy, a.guard_false_positives, recall.get(a.threshold)]
        for a in found.abstention
    ]
    columns = ["confidence", "coverage", "accuracy", "false guard", "guard recall"]
    return _table(title, columns, rows)


def _table(title: str, columns: Sequence[str], rows: Sequence[Sequence[Cell]]) -> Table:
    """Without the columns that have nothing in them."""
    used = [i for i in range(len(columns)) if any(row[i] is not None for row in rows)]
    kept = [[row[i] for i in used] for row in rows]
    return Table(title=title, columns=[columns[i] for i in used], rows=kept)


def confusion_and_reliability(found: Metrics) -> Iterator[Heatmap | Curves]:
    yield Heatmap(
        title="Confusion matrix",
        x_label="predicted class",
        y_label="true class",
        columns=found.classes,
        rows=found.classes,
        values=[[float(count) for count in row] for row in found.confusion_matrix],
    )
    head = _series("head", found.reliability, "confidence", "accuracy")
    lines = [*head, Series(name="perfect calibration", x=[0, 1], y=[0, 1])]
    yield Curves(title="Reliability", x_label="confidence", y_label="accuracy", series=lines)


def _pictures(found: LinearHeadEvidence) -> Iterator[Heatmap | Curves]:
    yield from confusion_and_reliability(found)
    saved, threshold = found.at_best_c, f"confidence threshold, at C = {found.best_c:g}"
    for title, points, fields in (
        ("Abstention", saved.abstention, ("coverage", "accuracy")),
        (f'Guarding "{found.guard_class}"', saved.guard_sweep, ("precision", "recall")),
    ):
        lines = [line for y in fields for line in _series(y, points, "threshold", y)]
        yield Curves(title=title, x_label=threshold, y_label="share", series=lines)


def _series(name: str, points: Sequence[object], x: str, y: str) -> list[Series]:
    """The field `y` against the field `x` wherever it is known, or no line if it never is."""
    known = [point for point in points if getattr(point, y) is not None]
    across, up = ([getattr(point, field) for point in known] for field in (x, y))
    return [Series(name=name, x=across, y=up)] if known else []
