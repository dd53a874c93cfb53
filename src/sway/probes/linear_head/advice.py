"""The recommendation, and the reason for it."""

from collections.abc import Iterator

from sway.errors import listing, plural, quoted
from sway.probes.linear_head.evidence import Evaluation, LinearHeadEvidence, Recommendation
from sway.results.report import Verdict
from sway.results.text import number

USEFUL_MACRO_F1 = 0.5
USEFUL_ACCURACY = 0.55


def recommend(evidence: LinearHeadEvidence, verdict: Verdict) -> tuple[Recommendation, str]:
    subsets = {f"the subset {quoted(name)}": found for name, found in evidence.subsets.items()}
    candidates: dict[str, Evaluation] = subsets or {"the whole set": evidence}
    name, hardest = min(candidates.items(), key=lambda pair: pair[1].macro_f1)
    obstacles = [
        *(f"{name} has {shortfall}" for shortfall in _shortfalls(hardest)),
        *(f"the subset {quoted(n)} could not be fitted" for n in evidence.skipped_subsets),
    ]
    if verdict != "pass":
        obstacles.append(
            "the warning must be settled first"
            if verdict == "warn"
            else "a check above does not hold"
        )
    if not obstacles:
        reason = f"{name} has macro F1 {number(hardest.macro_f1)}"
        others = {"the whole set": evidence, **subsets}
        del others[name]
        if reservations := list(_reservations(evidence, others)):
            reason += f", though {', and '.join(reservations)}"
        return "linear head sufficient", reason
    if evidence.macro_f1 > USEFUL_MACRO_F1:
        return "need more data", obstacles[0]
    return "representation inadequate", f"the whole set has {_shortfalls(evidence)[0]}"


def _reservations(evidence: LinearHeadEvidence, others: dict[str, Evaluation]) -> Iterator[str]:
    """What the rule does not look at, since "sufficient" must not be read as "safe"."""
    false, at = evidence.guard_false_positives, ""
    for point in evidence.at_best_c.guard_sweep:
        if point.threshold == evidence.guard_threshold:
            false, at = point.false_positives, f" at a confidence of {point.threshold:g}"
    if false:
        yield (
            f"{false:,} of all {evidence.num_examples:,} rows would be wrongly "
            f"called {quoted(evidence.guard_class)}{at}"
        )
    if missed := [name for name, score in evidence.per_class.items() if not score.recall]:
        yield f"no row of {listing(map(quoted, missed))} is recognised"
    for name, found in others.items():
        if shortfalls := _shortfalls(found):
            yield f"{name} has {shortfalls[0]}"


def _shortfalls(found: Evaluation) -> list[str]:
    hurdles = [
        ("macro F1", found.macro_f1, "", USEFUL_MACRO_F1),
        ("accuracy", found.accuracy, "", USEFUL_ACCURACY),
        ("accuracy", found.accuracy, "the majority class's ", found.majority_accuracy),
    ]
    if other := found.baseline:
        what = "accuracy"
        if other.count < found.num_examples:
            what = f"{plural(other.count, 'row')} with a baseline, and there accuracy"
        hurdles.append((what, other.head_accuracy, "the baseline's ", other.accuracy))
    return [
        f"{what} {number(value)}, not above {whose}{number(limit)}"
        for what, value, whose, limit in hurdles
        if value <= limit
    ]
