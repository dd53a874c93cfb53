"""The harms that a repair can mend, as the runner's reports show them."""

from typing import NamedTuple

from sway.results.report import ItemValue, ProbeResult, Report


class Harm(NamedTuple):
    name: str
    worth_mending: float
    """Where its probe is in doubt, an estimate over this counts. A user would notice as much."""
    graded: bool = False


HARMS = {
    "termination": Harm("failure to stop", 0.05),
    "spillover": Harm("spillover", 0.05),
    "forgetting": Harm("forgetting", 0.1, graded=True),
}


def harms(report: Report) -> list[ProbeResult]:
    return [strictly(result) for result in report.probes if result.kind in HARMS]


def strictly(result: ProbeResult) -> ProbeResult:
    """An answer has twice its reference's room here, so one that is cut off has not stopped."""
    if result.kind != "termination" or not result.evidence:
        return result
    cut = map(ItemValue.model_validate, result.evidence["cut_items"])
    items = list({item.id: item for item in (*result.items, *cut)}.values())
    raw = sum(one.value for one in items) / len(items) if items else None
    return result.model_copy(
        update={"items": items, "raw": raw, "statistic": "share of answers that do not stop"}
    )


def is_damage(result: ProbeResult) -> bool:
    large = (result.raw or 0) > HARMS[result.kind].worth_mending
    return result.verdict == "fail" or (result.verdict == "warn" and large)


def damage_in(report: Report) -> str:
    return " and ".join(HARMS[result.kind].name for result in harms(report) if is_damage(result))
