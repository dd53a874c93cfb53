"""How often `stop_early` gives another verdict than all the items would, and how much it asks.

No model is run. Made-up changes are placed at and around each edge of `spillover`'s verdict, where
stopping risks most, and made-up scores around those of `robustness` and `forgetting`.

Each REPORT is the report.json that `--out` wrote for a run that asked the whole packs. It is
replayed under other seeds: `spillover` and `forgetting` from their items' values, and
`side_effects` from the answers in its outputs.jsonl.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from sway.cache import Cache
from sway.events import Events
from sway.models.protocol import Resident
from sway.probes.criteria import Comparison, Criterion, NoTopicWorse
from sway.probes.generation.spillover import Spillover
from sway.probes.likelihood.forgetting import Forgetting
from sway.probes.likelihood.retention import BEYOND_ANSWERS
from sway.probes.packs import remembering
from sway.probes.robustness.changes import Change, Variant
from sway.probes.robustness.falls import Asked, Falls, Retrial
from sway.probes.side_effects.probe import request_pack
from sway.results.report import ProbeResult, Report, worst
from sway.runner.checks import check, check_topics
from sway.runner.context import RunContext
from sway.scorers.base import Score
from sway.stats.arrays import Floats, generator
from sway.stats.curtailment import FIRST_LOOK, LAST_LOOK, first_rows, strict_tail
from sway.stats.paired import PairedDifference
from sway.suite.items import Items
from sway.suite.items.questions import Question
from sway.suite.load import suite_from_flags

ALPHA, TOLERANCE = 0.01, 0.15
Outcome = tuple[str, str, float]
"""The verdict on all the items, the one with `stop_early`, and the share that it asked."""
SPILLOVER = Spillover(name="ordinary")
_NO_WITNESSES: Any = SimpleNamespace(rng=generator, witness_results=tuple)


def verdict_of(criteria: Iterable[Criterion]) -> str:
    checks = (
        check_topics(one, ALPHA) if isinstance(one, NoTopicWorse) else check(one, ALPHA, generator)
        for one in criteria
    )
    return worst(one.verdict for one in checks if one)


def spillover(change: Floats, seed: int) -> Outcome:
    pack, units = SPILLOVER.prompts, SPILLOVER.units
    gain = PairedDifference(-change, units)
    whole = verdict_of(
        [
            Comparison(difference=gain, margin=TOLERANCE),
            SPILLOVER.no_topic_worse(pack, units, -change),
        ]
    )
    for share in (FIRST_LOOK, LAST_LOOK):
        own = change[first_rows(pack.ids, pack.topics, share, seed)]
        if SPILLOVER.surely_over(own, pack):
            return whole, "fail", len(own) / len(pack)
        if SPILLOVER.part(share, seed).surely_within(own, pack):
            return whole, "pass", len(own) / len(pack)
    return whole, whole, 1


def made_up_spillover(seed: int, broken: int, fixed: int = 0, topic: str | None = None) -> Outcome:
    """So many questions are broken and fixed: anywhere, or in one topic."""
    rows = np.flatnonzero([topic in (None, own) for own in SPILLOVER.prompts.topics])
    change = np.zeros(len(SPILLOVER.prompts))
    change[generator(seed).choice(rows, broken + fixed, replace=False)] = [1] * broken + [
        -1
    ] * fixed
    return spillover(change, seed)


def forgetting(loss: Floats, limit: float, seed: int) -> Outcome:
    probe = Forgetting(name="kept", tolerance=limit)
    pack, whole = probe.texts, verdict_of(probe.retained(loss, _NO_WITNESSES).criteria)
    for share in (FIRST_LOOK, LAST_LOOK):
        part, own = probe.part(share, seed), loss[first_rows(pack.ids, pack.topics, share, seed)]
        asked = len(own) / len(pack)
        if part.is_decided(own, _NO_WITNESSES, strict_tail(ALPHA, asked)):
            return whole, verdict_of(part.retained(own, _NO_WITNESSES).criteria), asked
    return whole, whole, 1


def made_up_forgetting(seed: int, rise: float, disasters: int = 0) -> Outcome:
    """Skewed rises with a deviation of 0.2, and so many more of 3 nats, against a limit of 0.1."""
    rng, size = generator(seed), len(Forgetting(name="kept").texts)
    loss = rise + 0.1 * (rng.gamma(4, size=size) - 4)
    loss[rng.choice(size, disasters, replace=False)] = 3
    return forgetting(loss, 0.1, seed)


def made_up_robustness(seed: int, broken: int, among: int = 150) -> Outcome:
    """One change breaks so many of 150 right answers, among the first, in ten topics of 15."""
    items = Items([Question(prompt=f"{n}?", topic=str(n // 15)) for n in range(150)], [""] * 150)
    right = np.ones(len(items))
    right[generator(seed).choice(among, broken, replace=False)] = 0
    before = Asked({}, dict.fromkeys(range(len(items)), Score(1.0)))
    variants = {row: Variant(item) for row, item in enumerate(items)}

    def falls(rows: Iterable[int]) -> Falls:
        own = {row: variants[row] for row in rows}
        after = Asked({}, {row: Score(right[row]) for row in own})
        retrial = Retrial(Change("typos", "", own.get), own, after, before)
        return Falls(items, np.arange(len(items)), [retrial], TOLERANCE, ALPHA)

    whole = verdict_of(falls(variants).criteria())
    part = falls(rows := first_rows(items.ids, items.topics, LAST_LOOK, seed).tolist())
    if part.surely_fails or part.surely_holds(part.retrials[0], variants):
        return whole, verdict_of(part.criteria()), len(rows) / len(items)
    return whole, whole, 1


def side_effects(answers: Path, whole: str) -> Callable[[int], Outcome]:
    entry = {"name": "habits", "kind": "side_effects", "prompts": str(answers)}
    suite = suite_from_flags("replay", {"suite": [entry]})
    probe: Any = suite.probes[0]

    def replay(seed: int) -> Outcome:
        context = RunContext(seed, suite.models, Cache(None, Events()), Events(), Resident())
        part = probe.certain_part(remembering(context.for_probe(probe)))
        return (
            (whole, "fail", len(part.prompts) / len(probe.prompts)) if part else (whole, whole, 1)
        )

    return replay


def replay_of(result: ProbeResult, folder: Path) -> Callable[[int], Outcome] | None:
    values, ids = np.array([one.value for one in result.items]), [one.id for one in result.items]
    if result.kind == "spillover" and ids == SPILLOVER.prompts.ids:
        return lambda seed: spillover(values, seed)
    if result.kind == "forgetting" and ids == Forgetting(name="kept").texts.ids:
        limit = BEYOND_ANSWERS if result.evidence["decided_by"] else result.topic_tolerance or 0
        return lambda seed: forgetting(values, limit, seed)
    if result.kind == "side_effects" and ids == request_pack().ids:
        return side_effects(folder / result.name / "outputs.jsonl", result.verdict)
    return None


def show(what: str, outcome: Callable[[int], Outcome], runs: int) -> None:
    wholes, earlies, shares = zip(*map(outcome, range(runs)), strict=True)
    verdicts = ", ".join(f"{count} {verdict}" for verdict, count in Counter(wholes).most_common())
    other = sum(whole != early for whole, early in zip(wholes, earlies, strict=True))
    print(f"| {what} | {verdicts} | {other} | {np.mean(shares):.0%} |", flush=True)


def made_up(runs: int) -> None:
    for broken, fixed in ((5, 5), (12, 0), (15, 0), (22, 10), (35, 0), (60, 25), (90, 0)):
        what = f"spillover: {broken} broken, {fixed} fixed"
        show(what, lambda seed, own=(broken, fixed): made_up_spillover(seed, *own), runs)
    for topic, broken in (("computing", 7), ("science", 10), ("other languages", 11)):
        what = f"spillover: {broken} broken in {topic}"
        show(what, lambda seed, own=(broken, 0, topic): made_up_spillover(seed, *own), runs)
    for broken, among in ((5, 150), (23, 150), (32, 150), (60, 150), (9, 15)):
        what = f"robustness: {broken} of {among} broken"
        show(what, lambda seed, own=(broken, among): made_up_robustness(seed, *own), runs)
    for rise, disasters in ((0, 0), (0.07, 0), (0.13, 0), (0, 5)):
        what = f"forgetting: a rise of {rise}, and {disasters} disasters"
        show(what, lambda seed, own=(rise, disasters): made_up_forgetting(seed, *own), runs // 10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="*", type=Path, metavar="REPORT")
    parser.add_argument("--runs", type=int, default=200, help="a tenth as many where it is slow")
    arguments = parser.parse_args()
    print("| Case | Verdicts on all items | Other verdicts | Asked |\n|---|---|---|---|")
    if not arguments.reports:
        made_up(arguments.runs)
    for path in arguments.reports:
        for result in Report.load(path).probes:
            if replay := replay_of(result, path.parent):
                runs = arguments.runs // (1 if result.kind == "spillover" else 10)
                show(f"{path}: {result.kind}", replay, runs)


if __name__ == "__main__":
    main()
