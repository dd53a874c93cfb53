"""What a result says of the held-out items that were left out as copies of training rows."""

from dataclasses import replace

from sway.errors import plural
from sway.probes.base import Finding, Probe, TooLittleData, Unmeasured
from sway.results.training import Leaks

_FEWEST_LEFT = 20
"""On fewer items, even a share of one in ten that goes wrong is often not seen at all."""
_ADVICE = "Hold out items that were not trained on, or take these out of the training data."


def leaks_of(probe: Probe) -> Leaks | None:
    """Raises TooLittleData if one of the probe's sets has nothing else."""
    sets = [*probe.training_data.leaks.values()] if probe.training_data else []
    if any(own.count == own.of for own in sets):
        raise TooLittleData("every held-out item is also a training item: add unseen ones")
    if not sets:
        return None
    items = [item for own in sets for item in own.items]
    return Leaks(count=len(items), of=sum(own.of for own in sets), items=items)


def too_few_left(probe: Probe) -> list[Unmeasured]:
    sets = probe.training_data.leaks.values() if probe.training_data else ()
    return [
        Unmeasured(own.count, own.of, "they copy training rows", _ADVICE)
        for own in sets
        if own.of - own.count < _FEWEST_LEFT
    ]


def with_remark(finding: Finding, leaks: Leaks) -> Finding:
    said = f"left out {leaks.count:,} of {plural(leaks.of, 'item')} as copies of training rows"
    return replace(finding, remark="; ".join(filter(None, [finding.remark, said])))
