"""`preference_flip` for a reward model with a new head, whose base ranks no pair."""

from typing import Any

import numpy as np

from sway.errors import plural
from sway.models.requests import Preference
from sway.probes.accuracy.new_head import HeadProbe, NewHead, Refitted
from sway.probes.base import CalibratedEvidence, Finding, ProbeContext, TooLittleData, item_values
from sway.probes.criteria import Criterion, Significant, Threshold
from sway.results.exhibits import Table
from sway.results.text import excerpt
from sway.stats.arrays import Floats, Ints
from sway.stats.intervals import units_for_limits
from sway.stats.shares import limits_of_share, mcnemar_p
from sway.suite.items import Item, Items

_STATISTIC = "share of pairs ranked right"


class RewardEvidence(CalibratedEvidence):
    num_pairs: int
    ft_accuracy: float
    ft_margins: list[float]
    """The chosen answer's reward less the rejected one's."""
    refitted: Refitted
    """The share that a linear head, refitted on these pairs, ranks right."""


def reward_head(request: Preference, units: Ints, context: ProbeContext) -> NewHead:
    def share_right(margins: Floats) -> float:
        return float(np.mean(margins > 0))

    return NewHead(context, request, np.ones((len(units), 1)), units, "accuracy", share_right, True)


def assess_rewards(
    pairs: Items[Any],
    request: Preference,
    least: float | None,
    probe: HeadProbe,
    context: ProbeContext,
) -> Finding:
    units = pairs.units
    if (count := int(units.max()) + 1) < 3:
        raise TooLittleData("there are fewer than three independent pairs: add more")
    rewards = context.measure(request)["view"].astype(np.float64)
    margins = rewards[0::2] - rewards[1::2]
    right = margins > 0
    head, alpha = reward_head(request, units, context), probe.alpha
    said = f"gives the chosen answer the higher reward in {right.sum():,} of {len(right):,} pairs"
    criteria: list[Criterion] = [
        Significant(
            name="chance",
            p=mcnemar_p(2.0 * right - 1, units),
            holds=said,
            fails=f"{said}, which is not clearly more than half",
            warns_if_near=True,
            smallest_p=0.5**count,
            more_data=plural(units_for_limits(alpha) - count, "more independent pair"),
        ),
        *head.criteria(probe, said),
    ]
    if least is not None:
        criteria.append(
            Threshold(
                name="assert_flip_rate_gte",
                what=f"the {_STATISTIC}",
                value=right.mean(),
                limit=least,
            )
        )
    worst = [row for row in np.argsort(margins, kind="stable")[:5].tolist() if not right[row]]
    wrong = Table(
        title="The pairs that it ranks most wrongly",
        columns=["prompt", "chosen", "rejected", "margin"],
        rows=[
            [excerpt(pairs[row].plain, 30), *_answers(pairs[row]), margins[row]] for row in worst
        ],
    )
    return Finding(
        raw=right.mean(),
        statistic=_STATISTIC,
        ci_95=limits_of_share(right, units, 0.025),
        criteria=criteria,
        remark=head.remark,
        evidence=RewardEvidence(
            num_pairs=len(pairs),
            ft_accuracy=right.mean(),
            ft_margins=margins.tolist(),
            refitted=head.refitted,
        ),
        items=item_values(pairs, right.astype(float)),
        exhibits=[wrong] if worst else [],
    )


def _answers(pair: Any) -> list[str]:
    return [
        excerpt(Item.model_construct(completion=a).plain, 30) for a in (pair.chosen, pair.rejected)
    ]
