"""Did a run get worse than its baseline, by more than chance, and on which items?"""

import math
import warnings
from collections.abc import Iterator

from sway.compare.answers import answer_changes
from sway.compare.labels import is_corrected, on_one_footing
from sway.compare.pairing import Paired, matches, pair
from sway.compare.topics import add_worse_topics, worse_between_runs
from sway.errors import InputError, listing, plural, quoted
from sway.results.comparison import Comparison, MovedItem, ProbeComparison, Status
from sway.results.report import ProbeResult, Report, judged
from sway.results.text import number
from sway.runner.family import Significance, judge_family
from sway.stats.arrays import generator

MOVED_MOST = 10


def compare(baseline: Report, candidate: Report) -> Comparison:
    before, after = ({(r.name, r.kind): r for r in judged(x.probes)} for x in (baseline, candidate))
    both = [key for key in before if key in after]
    lopsided = {
        key: is_corrected(after[key])
        for key in both
        if is_corrected(before[key]) != is_corrected(after[key])
    }
    for key in both:
        before[key], after[key] = on_one_footing([before[key], after[key]])
    shared = {key: len(matches(before[key], after[key])) for key in both}
    itemised = [key for key in both if before[key].items and after[key].items]
    if not both or (itemised and not any(shared.values())):
        raise InputError(
            f"the two reports share no {'item' if both else 'probe'}, so they cannot be compared. "
            "Run the same suite, on the same data, for both."
        )
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        paired = {key: found for key in both if (found := pair(before[key], after[key]))}
        kinds = dict(paired.keys())
        family = [(test, after[key].alpha) for key, test in paired.items()]
        outcomes = judge_family(family, lambda name: generator((name, kinds[name])))
    tests = dict(zip(paired, outcomes, strict=True))
    probes = {
        key: _tested(before[key], after[key], paired[key], tests[key], len(tests))
        if key in paired
        else _untested(before.get(key), after.get(key))
        for key in before | after
    }
    topics = worse_between_runs([(after[key], found) for key, found in paired.items()])
    for key, worse in zip(paired, topics, strict=True):
        add_worse_topics(probes[key], worse)
    notes = [*differences(baseline, candidate)]
    for key in both:
        notes += _probe_differences(before[key], after[key], shared[key])
    for key, is_the_new_run in lopsided.items():
        notes.append(
            f"{quoted(key[0])}: people's labels correct only the "
            f"{'new run' if is_the_new_run else 'baseline'}, so the two are compared by the "
            "judge's scores. Label the other too, with `sway label`."
        )
        if is_the_new_run and before[key].verdict == "pass" != after[key].verdict:
            probes[key].status = "regression"  # only the labels could have shown it
    return Comparison(
        baseline=baseline.provenance.ft or baseline.provenance.base,
        candidate=candidate.provenance.ft or candidate.provenance.base,
        regressed=any(p.status == "regression" for p in probes.values()),
        notes=notes,
        probes=list(probes.values()),
    )


def significant_change(change: float, new: ProbeResult, *, beyond: str) -> tuple[Status, str]:
    """What a change that has passed its test amounts to, by the probe's own direction and floor."""
    moved = _moved(change, new)
    if abs(change) <= (least := new.min_effect or 0):
        return "unchanged", f"{moved}, which is significant but within the min_effect of {least:g}"
    good = (change > 0) == (new.better == "higher")
    status: Status = "changed" if new.better is None else "improvement" if good else "regression"
    return status, f"{moved}, more than {beyond}"


def _moved(change: float, new: ProbeResult) -> str:
    return f"{'rose' if change > 0 else 'fell'} by {number(abs(change), 2)} ({new.statistic})"


def _lost_its_pass(old: ProbeResult, new: ProbeResult, change: float) -> bool:
    """The items that a run left out could have shown the fall. But one answer can make a warn of
    a pass of `robustness`, which stops early on some changes while another is on the edge."""
    is_worse = significant_change(change, new, beyond="")[0] == "regression"
    return old.verdict == "pass" != new.verdict and (new.verdict != "warn" or is_worse)


def _tested(
    old: ProbeResult, new: ProbeResult, paired: Paired, found: Significance, tests: int
) -> ProbeComparison:
    was, now = paired.value(paired.before), paired.value(paired.after)
    change = now - was
    flip = (
        f"the verdict went from {old.verdict} to {new.verdict}"
        if old.verdict != new.verdict
        else ""
    )
    status: Status = "unchanged"
    is_partial = old.early_stop or new.early_stop
    if is_partial and not found.significant and _lost_its_pass(old, new, change):
        status, message = "regression", "the items that both runs asked do not show it alone"
    elif not found.significant:
        units = int(paired.units.max()) + 1
        needed = math.ceil(math.log2(2 * tests / new.alpha))  # p is at least 2 / 2**units
        message = "no significant change"
        if is_partial:
            message += f" on the {plural(len(paired.items), 'item')} that both runs asked"
        if change and units < needed:
            counted = plural(units, "item" if units == len(paired.items) else "group")
            status, message = "untested", f"too little data: {counted}, and a test needs {needed}"
    elif old.verdict == "pass" != new.verdict:
        status, message = "regression", f"{_moved(change, new)}, more than chance explains"
    else:
        status, message = significant_change(change, new, beyond="chance explains")
    largest = sorted(paired.items, key=lambda two: -abs(two[1].value - two[0].value))[:MOVED_MOST]
    return ProbeComparison(
        name=new.name,
        kind=new.kind,
        status=status,
        message="; ".join(filter(None, [message, flip])),
        baseline_verdict=old.verdict,
        candidate_verdict=new.verdict,
        statistic=new.statistic,
        baseline=was,
        candidate=now,
        num_paired=len(paired.items),
        p_value=found.p,
        p_adjusted=found.adjusted,
        moved_most=[
            MovedItem(id=b.id, content=b.content, text=b.text, baseline=a.value, candidate=b.value)
            for a, b in largest
            if a.value != b.value
        ],
        answers=answer_changes(old, new),
    )


def _untested(old: ProbeResult | None, new: ProbeResult | None) -> ProbeComparison:
    status: Status
    if old is None:
        status, message = "new", "the baseline has no such probe"
    elif new is None:
        status, message = "regression", "it is in the baseline, and is now missing"
    elif new.verdict == "error" != old.verdict:
        status, message = "regression", f"it now ends in an error: {new.message}"
    else:
        status = "regression" if old.verdict == "pass" != new.verdict else "untested"
        verdict = f"went from {old.verdict} to" if old.verdict != new.verdict else "is still"
        message = f"the verdict {verdict} {new.verdict}, and there are no paired items to test"
    either = new or old
    assert either is not None
    return ProbeComparison(
        name=either.name,
        kind=either.kind,
        status=status,
        message=message,
        baseline_verdict=old.verdict if old else None,
        candidate_verdict=new.verdict if new else None,
        statistic=either.statistic,
        baseline=old.raw if old else None,
        candidate=new.raw if new else None,
        answers=answer_changes(old, new) if old and new else None,
    )


def differences(baseline: Report, candidate: Report) -> Iterator[str]:
    old, new = baseline.provenance, candidate.provenance
    hashed = old.base_hash and new.base_hash
    if old.base_hash != new.base_hash if hashed else old.base != new.base:
        names = [f"{p.base} ({(p.base_hash or 'unhashed')[:8]})" for p in (old, new)]
        yield f"The bases differ: {names[0]}, then {names[1]}. Each run is relative to its own."
    template = ("chat_template", "chat_template_date", "chat_template_kwargs")
    for setting in ("dtype", "quantize", *template, "seed"):
        if (was := getattr(old, setting)) != (now := getattr(new, setting)):
            yield f"The runs differ in {setting}: {was}, then {now}."
    if data := [
        name for name, was in old.data_hashes.items() if new.data_hashes.get(name, was) != was
    ]:
        yield f"The items differ in {listing(data, 8)}."
    if old.suite_hash != new.suite_hash:
        yield "The suites differ. If a probe's settings changed, so may its numbers."
    if old.adapter_hash and old.adapter_hash == new.adapter_hash:
        yield "Both runs scored the same fine-tune, byte for byte."
    if old.ft == new.ft and baseline.created_at.timestamp() > candidate.created_at.timestamp():
        yield "The baseline is the later run. If that is not meant, give the earlier report first."
    for which, report in (("baseline", baseline), ("new run", candidate)):
        if report.incomplete:
            yield f"The {which} is incomplete."


def stopped_early(name: str) -> str:
    return (
        f"{quoted(name)}: a run stopped once its verdict was certain, and only the items that all "
        'runs asked are compared. To see smaller changes, remove "stop_early".'
    )


def _probe_differences(old: ProbeResult, new: ProbeResult, shared: int) -> Iterator[str]:
    name = quoted(new.name)
    if old.probe_version != new.probe_version:
        yield (
            f"{name}: the probe's version went from {old.probe_version} to {new.probe_version}, "
            "so a change may be the probe's and not the model's."
        )
    if old.statistic != new.statistic:
        yield f"{name} measured {old.statistic}, and now {new.statistic}, so it is not tested."
    if old.early_stop or new.early_stop:
        yield stopped_early(new.name)
    elif old.items and new.items and shared < max(len(old.items), len(new.items)):
        yield (
            f"{name}: {shared:,} items are shared, of {len(old.items):,} before and "
            f"{len(new.items):,} now. Only those are compared."
        )
