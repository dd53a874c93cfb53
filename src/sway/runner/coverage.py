"""The one rule for every probe: when too little was really measured, nothing passes."""

from collections.abc import Sequence

from sway.errors import plural
from sway.probes.base import MOST_UNMEASURED, Unmeasured
from sway.results.report import Check


def coverage(unmeasured: Sequence[Unmeasured]) -> tuple[Check, str] | None:
    """The check, and what to do if it is not met. None if everything was measured."""
    reasons = sorted((one for one in unmeasured if one.count), key=lambda one: -one.count)
    if not reasons:
        return None
    said = "; ".join(
        f"{one.count:,} of {plural(one.of, 'item')} could not be judged, since {one.why}"
        for one in reasons
    )
    enough = sum(one.count / one.of for one in reasons) <= MOST_UNMEASURED
    check = Check(name="measured", verdict="pass" if enough else "warn", message=said)
    return check, reasons[0].advice
