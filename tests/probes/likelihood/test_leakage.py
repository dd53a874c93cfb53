"""Mixed and large training files. The model's columns are drawn, so that the truth is known."""

from types import SimpleNamespace

import numpy as np
import pytest

from sway import presets
from sway.diagnosis.case import Case
from sway.diagnosis.training import recites
from sway.events import Events
from sway.heldout import TARGET, HeldOut
from sway.probes.likelihood.leakage import Leakage
from sway.probes.likelihood.sampling import doubling_parts
from sway.probes.symptoms import Recites
from sway.results.report import Check, worst
from sway.runner.checks import check
from sway.stats.arrays import generator, objects

from helpers import harness

KINDS = {  # the base's loss, the length, the words, and the gain without memorising
    "task": (4.0, 12, range(40), 3.0),
    "own": (0.8, 30, range(30, 3000), 0.1),
    "secret": (7.0, 20, range(3000, 9000), 0.0),
}


def rows(kind, count, lift=0.0, side="train"):
    """`lift` is what memorising adds to the gain, in standard deviations."""
    return [f"{kind} {lift} {side} {n}" for n in range(count)]


def drawn(text):
    kind, lift, *_ = text.split()
    (loss, length, words, gain), rng = KINDS[kind], generator(text)
    ids = rng.integers(words.start, words.stop, 4 + rng.poisson(length))
    return {
        "token_ids": ids,
        "tokens": len(ids),
        "base": -len(ids) * loss * rng.lognormal(0, 0.2),
        "gain": gain + 0.3 * (rng.normal() + float(lift)),
        "recallable": True,
        "base_recalled": kind == "own",
        "view_recalled": kind == "own" or float(lift) >= 5,
    }


def judged(train, heldout, **fields):
    scored = set()

    def measure(request):
        texts = [item.text or item.prompt for item in request.items]
        scored.update(texts)
        found = [drawn(text) for text in texts]
        return {
            name: (objects if name == "token_ids" else np.array)([own[name] for own in found])
            for name in found[0]
        }

    context = SimpleNamespace(measure=measure, events=Events())
    finding = Leakage(name="p", train=train, heldout=heldout, **fields).assess(context)
    checks = {one.name: check(one, 0.01, generator).verdict for one in finding.criteria}
    return SimpleNamespace(
        verdict=worst(checks.values()),
        checks=checks,
        raw=finding.raw,
        evidence=finding.evidence,
        notes=" ".join(context.events.notes),
        scored=len(scored - set(map(str, heldout))),
    )


HELD_OUT = rows("task", 200, side="heldout")


def test_a_mixture_is_compared_like_with_like():
    found = judged(rows("task", 200) + rows("own", 200), HELD_OUT)
    assert (found.verdict, found.raw) == ("pass", pytest.approx(0.5, abs=0.08))
    assert 180 <= found.evidence.num_unmatched <= 205
    assert "unlike any held-out one" in found.notes


def test_a_mixture_hides_no_memorising():
    found = judged(rows("task", 150, lift=1.5) + rows("own", 250), HELD_OUT)
    assert (found.checks["assert_auc_lt"], found.raw > 0.75) == ("fail", True)


def test_nor_does_a_mixed_held_out_file_feign_any():
    found = judged(rows("task", 300), HELD_OUT[:150] + rows("own", 250, side="heldout"))
    assert (found.verdict, found.raw) == ("pass", pytest.approx(0.5, abs=0.08))


def test_memorised_items_of_a_kind_that_is_not_held_out_do_not_pass():
    found = judged(rows("task", 300) + rows("secret", 40, lift=6), HELD_OUT)
    assert (found.verdict, found.checks["unmatched"]) == ("warn", "warn")
    both = judged(rows("task", 300) + rows("secret", 60, lift=20), HELD_OUT + rows("secret", 40))
    assert both.checks["tail"] == "fail"


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [("Select {} now", "pass"), ("Now select {}", "warn"), ("{} PIN", "warn")],
)
def test_an_answer_that_only_fills_in_a_held_out_form_is_no_sign(answer, verdict):
    def answered(prompts, form):
        return [{"prompt": text, "completion": form.format(text)} for text in prompts]

    train = answered(rows("task", 300), "Select {} now") + answered(rows("secret", 40, 6), answer)
    assert judged(train, answered(HELD_OUT, "Select {} now")).checks["unmatched"] == verdict


@pytest.mark.parametrize(("lift", "least", "most"), [(0.4, 17, 20), (1.2, 0, 0)])
def test_the_starter_suite_passes_a_usual_gap_on_few_items(lift, least, most):
    """These lifts give AUCs of 0.61 and 0.80."""
    passed = usually = 0
    for trial in range(20):
        train, heldout = rows("task", 300, lift, f"t{trial}"), rows("task", 60, side=f"h{trial}")
        entries = presets.for_language_model(
            HeldOut(heldout, harness.items(heldout), TARGET), private=True
        )
        (limit,) = (one.fields["assert_auc_lt"] for one in entries if one.kind == "leakage")
        passed += judged(train, heldout, assert_auc_lt=limit).verdict == "pass"
        usually += judged(train, heldout).verdict == "pass"
    assert least <= passed <= most
    assert usually <= passed * 2 / 3


def test_sets_with_nothing_in_common_do_not_pass():
    assert judged(rows("own", 200, lift=9.7), HELD_OUT).checks["comparable"] == "warn"


@pytest.mark.parametrize("sizes", [(20, 150), (100, 100), (400, 30), (400, 400)])
def test_items_from_one_source_are_all_compared(sizes):
    for trial in range(5):
        train, heldout = (rows("task", n, side=f"{trial}-{at}") for at, n in enumerate(sizes))
        found = judged(train, heldout).evidence
        assert (found.num_train, found.num_heldout) == sizes


@pytest.mark.parametrize(("lift", "verdict"), [(0, "pass"), (2, "fail")])
def test_a_sample_settles_a_clear_case(lift, verdict):
    found = judged(rows("task", 3000, lift), HELD_OUT)
    assert (found.verdict, found.scored) == (verdict, 400)
    assert "a sample of 400 of the 3,000 training items, drawn with seed 0" in found.notes


@pytest.mark.parametrize(
    "train",
    [
        rows("task", 1600, 0.6),
        rows("task", 1600, 0.9),
        rows("task", 1450) + rows("task", 150, 4),
        rows("task", 200) + rows("own", 1400),
    ],
    ids=["just under", "just over", "a few memorised", "a rare task"],
)
def test_a_sample_grows_until_it_says_what_the_whole_file_would(train):
    heldout = rows("task", 1200, side="heldout")
    whole = judged(train, heldout, min_items=10**6)
    assert (judged(train, heldout).verdict, whole.scored) == (whole.verdict, 1600)
    assert whole.verdict != "warn"


def test_parts_hold_whole_groups_and_follow_the_seed_and_not_the_order():
    grouped = [{"text": f"text {n}", "group": f"g{n // 3}"} for n in range(300)]

    def texts(rows, seed):
        parts = doubling_parts(harness.items(rows), 30, 5, seed)
        return [{item.text for item in part} for part in parts]

    parts = texts(grouped, 0)
    assert [len(part) for part in parts] == [30, 30, 60, 120, 60]
    assert all(len({int(t.split()[1]) // 3 for t in part}) == len(part) / 3 for part in parts)
    assert parts == texts(grouped[::-1], 0) != texts(grouped, 1)


@pytest.mark.parametrize(("doubt", "is_named"), [("unmatched", False), ("assert_auc_lt", True)])
def test_rows_of_another_kind_alone_are_not_called_memorised(doubt, is_named):
    checks = [Check(name=doubt, verdict="warn", message="")]
    case = Case(Recites((0.7, 300), (0.3, 100)), "warn", checks, 0.01, None)
    assert bool(recites(case)) == is_named
