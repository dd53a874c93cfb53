"""Judging a model whose one output should rise with the label."""

import math

import numpy as np

from sway.errors import InputError, quoted
from sway.models.requests import Predict
from sway.models.views import BASE
from sway.probes.accuracy.examples import predictions_file
from sway.probes.accuracy.fields import HeadFields
from sway.probes.accuracy.new_head import NewHead, Refitted
from sway.probes.accuracy.rows import Labelled
from sway.probes.base import CalibratedEvidence, Finding, ProbeContext, TooLittleData, item_values
from sway.probes.criteria import BeatsNullAdapters, BeatsShuffles, Criterion, Holds
from sway.results.exhibits import Table
from sway.results.text import excerpt, number
from sway.stats.arrays import Floats, Ints
from sway.stats.intervals import mean_interval
from sway.stats.paired import PairedDifference
from sway.stats.scales import LINEAR
from sway.stats.shuffles import LabelShuffler
from sway.suite.items import Items
from sway.suite.items.values import as_number

STATISTIC = "Spearman correlation"


class RegressionEvidence(CalibratedEvidence):
    num_items: int
    rmse: float
    """The root of the mean squared error."""
    label_sd: float
    """What always giving the mean label would have as `rmse`."""
    base_spearman: float | None
    """Null for a new head, which the base lacks."""
    refitted: Refitted | None
    """For a new or retrained head: the correlation of a linear head refitted on these items."""
    labels: list[float]
    predictions: list[float]


def _standard_ranks(values: Floats) -> Floats:
    from scipy.stats import rankdata

    ranks: Floats = rankdata(values) - (len(values) + 1) / 2
    return ranks / (ranks.std() or 1)


def spearman(predicted: Floats, labels: Floats) -> float:
    """0 if either is constant."""
    return float(np.mean(_standard_ranks(predicted) * _standard_ranks(labels)))


def rank_agreement(predicted: Floats, labels: Floats) -> Floats:
    """1 for an item that stands where its label would put it. The mean is the correlation."""
    x, y = _standard_ranks(predicted), _standard_ranks(labels)
    return 1 - (x - y) ** 2 / 2


def _shares(predicted: Floats, labels: Floats) -> Floats:
    """Each item's influence on the correlation, centred on it, so that it resamples as a mean."""
    x, y = _standard_ranks(predicted), _standard_ranks(labels)

    def moved(own: Floats, other: Floats) -> Floats:  # an item also shifts the others' ranks
        _, level, counts = np.unique(own, return_inverse=True, return_counts=True)
        sums, squares = (np.bincount(level, w) for w in (other, own))
        weights = sums - np.mean(x * y) * squares
        spread = np.std((np.cumsum(counts) - counts / 2)[level]) or 1
        above: Floats = (weights[::-1].cumsum()[::-1] - weights / 2)[level] / spread
        return above - float(above.mean())

    direct: Floats = x * y - np.mean(x * y) * (x**2 + y**2 - 2) / 2
    return direct + moved(x, y) + moved(y, x)


def assess_numbers(
    probe: HeadFields, rows: Items[Labelled], request: Predict, context: ProbeContext
) -> Finding:
    labels, units = _numbers(rows), request.items.units
    predicted = context.measure(request)["logits"][:, 0].astype(np.float64)
    raw, errors = spearman(predicted, labels), predicted - labels
    rmse, said = (
        math.sqrt(np.mean(errors**2)),
        f"its Spearman correlation with the labels is {number(raw, 2)}",
    )
    before = None
    criteria: list[Criterion] = [_beats_shuffles(predicted, labels, units, said)]
    head = NewHead(
        context, request, labels[:, None], units, "correlation", lambda p: spearman(p[:, 0], labels)
    )
    if not (refits := bool(context.provenance.new_head)):
        before = context.measure(request, BASE)["logits"][:, 0].astype(np.float64)
        gain = _shares(predicted, labels) - _shares(before, labels)
        said += f", where the base's is {number(spearman(before, labels), 2)}"
        criteria = [*_against_base(probe, request, labels, gain, said), *criteria]
        refits = probe.assert_drop_lte is None and bool(context.provenance.retrained_head)
    criteria += head.criteria(probe, said) if refits else []
    if len(np.unique(labels)) > 2:  # a model trained on two values may give a logit
        criteria.append(
            Holds(
                name="rmse",
                condition=rmse < labels.std(),
                holds="its values lie nearer the labels than their mean does",
                fails=f"{said}, but its values are off by {number(rmse, 2)}, more than the mean "
                f"label is ({number(labels.std(), 2)}): check that they are scaled as in training",
                otherwise="warn",
            )
        )
    if before is not None:
        now, was = (rank_agreement(own, labels) for own in (predicted, before))
        criteria.append(probe.no_topic_worse(rows, units, now, was, "in agreement of ranks"))
    worst = np.argsort(-np.abs(errors), kind="stable")[:5].tolist()
    return Finding(
        raw=raw,
        statistic=STATISTIC,
        ci_95=mean_interval(_shares(predicted, labels), units, context.rng("interval"), (-1, 1)),
        criteria=[*criteria, *probe.at_least(raw, f"the {STATISTIC}")],
        remark="; ".join([f"RMSE is {number(rmse, 2)}", *([head.remark] if refits else [])]),
        evidence=RegressionEvidence(
            num_items=len(labels),
            rmse=rmse,
            label_sd=labels.std(),
            base_spearman=None if before is None else spearman(before, labels),
            refitted=head.refitted if refits else None,
            labels=labels.tolist(),
            predictions=predicted.tolist(),
        ),
        items=item_values(rows, -np.abs(errors)),
        exhibits=[
            Table(
                title="Largest errors",
                columns=["text", "label", "predicted"],
                rows=[[excerpt(rows[i].plain, 60), labels[i], predicted[i]] for i in worst],
            )
        ],
        artifacts=predictions_file(rows, label=labels.tolist(), predicted=predicted.tolist()),
    )


def _numbers(rows: Items[Labelled]) -> Floats:
    labels = np.array([as_number(row.label) for row in rows], float)
    for at in np.flatnonzero(~np.isfinite(labels))[:1].tolist():
        raise InputError(
            f"{rows.places[at]}: the model has one output, so each label must be a number, and "
            f"{quoted(rows[at].label)} is not. Write it as in 3.5."
        )
    if not np.ptp(labels):
        raise TooLittleData("every item has the same label: add items with others")
    return labels


def _beats_shuffles(predicted: Floats, labels: Floats, units: Ints, said: str) -> BeatsShuffles:
    _, first, levels = np.unique(labels, return_index=True, return_inverse=True)
    shuffler, x, y = (
        LabelShuffler(levels, units),
        _standard_ranks(predicted),
        _standard_ranks(labels)[first],
    )
    return BeatsShuffles(
        claim=f"{said}, which is",
        observed=float(np.mean(x * y[levels])),
        draws=lambda rng, n: shuffler.draws(lambda other: float(np.mean(x * y[other])), rng, n),
        smallest_p=shuffler.smallest_p(named=True),
        more_data="more items, with different labels",
    )


def _against_base(
    probe: HeadFields,
    request: Predict,
    labels: Floats,
    gain: Floats,
    said: str,
) -> list[Criterion]:
    difference = PairedDifference(gain, request.items.units, graded=True)
    comparison = probe.against_base(difference, said, "correlation")
    if probe.assert_drop_lte is not None:
        return [comparison]
    beyond_noise = BeatsNullAdapters(
        claim="follows the labels",
        requires=("base",),
        measurement=request,
        statistic=lambda found, rows: spearman(found["logits"][:, 0], labels[rows]),
        per_item=gain,
        scale=LINEAR,
        min_items=200,
    )
    return [comparison, beyond_noise]
