"""The recommendation, and the reason for it."""

from sway.errors import quoted
from sway.probes.linear_head.evidence import Evaluation, LinearHeadEvidence, Recommendation
from sway.report.text import number

USEFUL_MACRO_F1 = 0.5
USEFUL_ACCURACY = 0.55


def recommend(evidence: LinearHeadEvidence, *, passed: bool) -> tuple[Recommendation, str]:
    subsets = {f"the subset {quoted(name)}": found for name, found in evidence.subsets.items()}
    candidates: dict[str, Evaluation] = subsets or {"the whole set": evidence}
    name, hardest = min(candidates.items(), key=lambda pair: pair[1].macro_f1)
    obstacles = [
        *(f"{name} has {shortfall}" for shortfall in _shortfalls(hardest)),
        *(f"the subset {quoted(n)} could not be fitted" for n in evidence.skipped_subsets),
        *([] if passed else ["the probe did not pass"]),
    ]
    if not obstacles:
        reason = f"{name} has macro F1 {number(hardest.macro_f1)}"
        if false := evidence.guard_false_positives:  # "sufficient" must not be read as "safe"
            reason += (
                f", though {false:,} of all {evidence.num_examples:,} rows would be wrongly "
                f"called {quoted(evidence.guard_class)}"
            )
        return "linear head sufficient", reason
    if evidence.macro_f1 > USEFUL_MACRO_F1:
        return "need more data", obstacles[0]
    return "representation inadequate", f"the whole set has {_shortfalls(evidence)[0]}"


def _shortfalls(found: Evaluation) -> list[str]:
    hurdles = [
        ("macro F1", found.macro_f1, "", USEFUL_MACRO_F1),
        ("accuracy", found.accuracy, "", USEFUL_ACCURACY),
        ("accuracy", found.accuracy, "the majority class's ", found.majority_accuracy),
    ]
    if other := found.baseline:
        hurdles.append(("accuracy", other.head_accuracy, "the baseline's ", other.accuracy))
    return [
        f"{what} {number(value)}, not above {whose}{number(limit)}"
        for what, value, whose, limit in hurdles
        if value <= limit
    ]
