"""Other encoders on the same folds, each compared row by row with the one that is judged."""

from collections.abc import Mapping

from sway.probes.linear_head.evidence import LinearHeadEvidence, Rival
from sway.probes.linear_head.study import CrossValidated
from sway.results.text import number, upper_bound
from sway.stats.multiplicity import holm


def rivals(first: CrossValidated, others: Mapping[str, CrossValidated]) -> dict[str, Rival]:
    ours = first.predictions
    answers = ([ours.classes[i] for i in other.predictions.predicted] for other in others.values())
    compared = [found for theirs in answers if (found := ours.against(theirs))]
    corrected = holm([found.grouped_p for found in compared]) if compared else []
    return {
        name: Rival(**dict(other.evaluation), versus=versus, p_value=p)
        for (name, other), versus, p in zip(others.items(), compared, corrected, strict=True)
    }


def remarks(found: LinearHeadEvidence, alpha: float) -> list[str]:
    if not found.encoders:
        return []
    better = {
        name: rival
        for name, rival in found.encoders.items()
        if rival.p_value <= alpha and rival.accuracy > found.accuracy
    }
    if not better:
        return ["no other encoder is clearly more accurate"]
    name, best = max(better.items(), key=lambda pair: pair[1].accuracy)
    return [
        f"{name} is more accurate ({number(best.accuracy)} against {number(found.accuracy)}, "
        f"p = {upper_bound(best.p_value, 2)})"
    ]
