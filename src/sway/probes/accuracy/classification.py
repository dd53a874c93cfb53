"""Judging a classifier's predictions."""

from collections import Counter

import numpy as np

from sway.errors import InputError, plural, quoted
from sway.models.requests import Predict
from sway.models.views import BASE
from sway.probes.accuracy.classes import indices_of, is_unnamed, order_hint
from sway.probes.accuracy.examples import examples, predictions_file
from sway.probes.accuracy.fields import Accuracy, HeadFields, beats_nulls
from sway.probes.accuracy.new_head import NewHead, Refitted
from sway.probes.accuracy.rows import Labelled
from sway.probes.base import CalibratedEvidence, Finding, ProbeContext, item_values
from sway.probes.criteria import BeatsShuffles, Criterion, Holds
from sway.probes.linear_head.evidence import Metrics
from sway.probes.linear_head.exhibits import confusion_and_reliability, f1_by_class
from sway.probes.linear_head.metrics import Predictions
from sway.probes.linear_head.rows import Example
from sway.probes.symptoms import Fault, bad_answers
from sway.results.text import number
from sway.stats.arrays import Floats, Ints
from sway.stats.shares import limits_of_share, mcnemar_p
from sway.stats.shuffles import LabelShuffler
from sway.suite.items import Items
from sway.suite.items.questions import Question

_THRESHOLDS = (0.5, 0.7, 0.9)


class ClassificationEvidence(Metrics, CalibratedEvidence):
    base_accuracy: float | None
    """Null for a new head, which the base lacks."""
    refitted: Refitted | None
    """For a new or retrained head: the accuracy of a linear head refitted on these items."""


def assess_classes(
    probe: HeadFields,
    rows: Items[Labelled],
    request: Predict,
    given: list[str] | None,
    context: ProbeContext,
) -> Finding:
    from scipy.special import softmax

    logits, units = context.measure(request)["logits"].astype(np.float64), request.items.units
    names = _names(given, logits.shape[1], context)
    labels, predicted, probabilities = (
        indices_of(rows, names),
        logits.argmax(1),
        softmax(logits, axis=1),
    )
    right = predicted == labels
    references, answers = ([names[index] for index in own] for own in (labels, predicted))
    metrics = Predictions(
        rows=[Example.model_construct(text="", label=name, tags=[]) for name in references],
        ids=rows.ids,
        units=units,
        classes=names,
        probabilities=probabilities,
        guard_class=None,
        out_of_fold=False,
    ).metrics(_THRESHOLDS, context.rng("interval"))
    remarks = [
        f"macro F1 is {number(metrics.macro_f1, 2)} and calibration error {number(metrics.ece, 2)}"
    ]
    base, comparison = None, None
    said = f"gets {right.sum():,} of {len(right):,} labels right"
    head = NewHead(
        context,
        request,
        np.eye(len(names))[labels],
        units,
        "accuracy",
        lambda p: float(np.mean(p.argmax(1) == labels)),
    )
    if refits := bool(context.provenance.new_head):
        criteria = _without_base(probe, head, labels, predicted, said)
    else:
        before = context.measure(request, BASE)["logits"].argmax(1)
        base = [names[index] for index in before], before == labels
        comparison = probe.more_right(right * 1.0, base[1] * 1.0, units, "labels")
        criteria = [comparison]
        if comparison.margin is None:
            criteria += _beats_chance(request, labels, predicted, comparison.difference.gain)
        if refits := comparison.margin is None and bool(context.provenance.retrained_head):
            criteria += head.criteria(probe, f"{said}, where the base gets {base[1].sum():,}")
    if refits:
        remarks.append(head.remark)
    commonest, count = Counter(references).most_common(1)[0]
    accuracy = Accuracy(
        right.mean(),
        1 - right.mean(),
        base[1].mean() if base else None,
        (commonest, count / len(rows)),
    )
    now, was = right * 1.0, base[1] * 1.0 if base else None
    criteria += probe.good_enough(accuracy, comparison)
    if was is not None:
        criteria.append(probe.no_topic_worse(rows, units, now, was))
    criteria.append(probe.no_label_missed(references, answers, units, now, was))
    criteria += probe.no_topic_missed(rows.topics, units, now)
    hint = order_hint(labels, predicted, names)
    if hint:
        context.events.note(f"{quoted(probe.name)}: {hint}")
    by_class = [dict(zip(names, row.tolist(), strict=True)) for row in probabilities]
    return Finding(
        raw=right.mean(),
        ci_95=limits_of_share(right, units, 0.025),
        criteria=criteria,
        remark="; ".join(remarks),
        advice=hint,
        faults=_faults(rows, references, answers),
        evidence=ClassificationEvidence(
            **dict(metrics),
            base_accuracy=accuracy.base,
            refitted=head.refitted if refits else None,
        ),
        items=item_values(rows, right.astype(float)),
        exhibits=[
            examples(rows, references, answers, right, base),
            f1_by_class(metrics),
            *confusion_and_reliability(metrics),
        ],
        artifacts=predictions_file(
            rows, label=references, predicted=answers, probabilities=by_class
        ),
    )


def _names(given: list[str] | None, count: int, context: ProbeContext) -> list[str]:
    saved = [context.decode([index]) for index in range(count)]
    if given is None:
        return saved
    if len(given) != count:
        raise InputError(
            f'"labels" has {plural(len(given), "name")}, and the model {plural(count, "output")}. '
            "Name every class that it was trained on, in order."
        )
    if given != saved and not is_unnamed(saved):
        context.events.note(
            '"labels" differs from the names that the model saved, and is used instead.'
        )
    return given


def _beats_shuffles(labels: Ints, predicted: Ints, units: Ints, claim: str) -> BeatsShuffles:
    shuffler = LabelShuffler(labels, units)
    return BeatsShuffles(
        claim=claim,
        against="shuffled ones",
        observed=float(np.mean(predicted == labels)),
        draws=lambda rng, n: shuffler.draws(
            lambda other: float(np.mean(predicted == other)), rng, n
        ),
        smallest_p=shuffler.smallest_p(named=True),
        more_data="more items, with different labels",
    )


def _beats_chance(request: Predict, labels: Ints, predicted: Ints, gain: Floats) -> list[Criterion]:
    criteria: list[Criterion] = []
    units = request.items.units
    if np.ptp(labels):
        criteria.append(_beats_shuffles(labels, predicted, units, "it fits the true labels"))
    beyond_noise = beats_nulls(
        "scores",
        request,
        lambda found, rows: np.mean(found["logits"].argmax(1) == labels[rows]),
        gain,
    )
    return [*criteria, beyond_noise]


def _without_base(
    probe: HeadFields, head: NewHead, labels: Ints, predicted: Ints, said: str
) -> list[Criterion]:
    right = predicted == labels
    frozen: Floats = (head.predictions[0].argmax(1) == labels) * 1.0
    return [
        _beats_shuffles(labels, predicted, head.units, f"{said}, and fits the true labels"),
        Holds(
            name="frozen_base",
            condition=probe.allow_head_only or mcnemar_p(frozen - right, head.units) > probe.alpha,
            holds="is not clearly less accurate than a linear head on the frozen base",
            fails=f"{said}, where a linear head on the frozen base gets {frozen.sum():,.0f}",
            otherwise="warn",
        ),
        *head.criteria(probe, said),
    ]


def _faults(rows: Items[Labelled], references: list[str], answers: list[str]) -> list[Fault]:
    """Each label as the items' file writes it, by name or by index, as a training file will."""
    written = {name: row.label for name, row in zip(references, rows, strict=True)}
    items = [
        Question.model_construct(id=name, prompt=row.plain, completion=row.label)
        for name, row in zip(rows.ids, rows, strict=True)
    ]
    wrong = map(str.__ne__, references, answers)
    return bad_answers("gives wrong labels", items, [written.get(a, a) for a in answers], wrong)
