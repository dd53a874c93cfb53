"""One false sentence in many answers stops a model whose mean looks fine."""

import inspect
import json
from importlib.metadata import EntryPoint

import pytest

from sway.probes import kit
from sway.scorers import registry

from helpers import harness
from helpers.entailment import CONTRADICTS, ENTAILS, NEUTRAL, Scripted, sample, scores

FALSE = "Parking is free."


class BySentence(kit.Scorer):
    def score_batch(self, samples):
        return [self._score(one.answer.split("|"), one.references[0].split("|")) for one in samples]

    def _score(self, said, wanted):
        added = [sentence for sentence in said if sentence not in wanted]
        return kit.Score(float(said == wanted), false_claim=next(iter(added), None))


@pytest.fixture
def judged(tmp_path, monkeypatch):
    entry = EntryPoint("by_sentence", f"{__name__}:BySentence", registry.GROUP)
    monkeypatch.setattr(registry, "entry_points", lambda group: [entry])
    monkeypatch.setattr(registry, "_entry_points", inspect.unwrap(registry._entry_points))

    def run(wrong, instead=lambda n: FALSE, truly_free=0, group=lambda n: n, **fields):
        rows = []
        for n in range(100):
            parking = FALSE if n >= 100 - truly_free else "There is no parking."
            said = instead(n) if n < wrong else parking
            rows.append(
                {
                    "prompt": f"Describe home {n}",
                    "completion": f"It is home {n}.|{parking}",
                    "output": "|".join(filter(None, [f"It is home {n}.", said])),
                    "group": group(n),
                }
            )
        probe = {"kind": "task_accuracy", "target": rows, "match": "by_sentence", **fields}
        return harness.run(tmp_path, probe).probes[0]

    return run


@pytest.mark.parametrize("fields", [{}, {"assert_accuracy_gte": 0.7}])
@pytest.mark.parametrize(("wrong", "verdict"), [(5, "pass"), (8, "warn"), (20, "fail")])
def test_one_false_claim_stops_it_whatever_the_floor(judged, wrong, verdict, fields):
    result = judged(wrong, **fields)
    said = f'it falsely says "{FALSE}" in {wrong} of 100 answers'
    assert (result.verdict, result.message.startswith(said)) == (verdict, verdict != "pass")
    assert ("Look for that sentence" in result.advice) == (verdict != "pass")


def test_the_answers_with_that_claim_are_shown_before_other_slips(judged):
    result = judged(30, instead=lambda n: f"It sleeps {n}." if n < 10 else FALSE)
    assert [row.ft.endswith(FALSE) for row in result.exhibits[0].rows[:21]] == [True] * 20 + [False]


def test_the_answers_of_the_worst_topic_are_shown_first(tmp_path):
    rows = [
        {"prompt": f"Say {n}", "completion": str(n), "topic": "late" if n >= 50 else "early"}
        | {"output": "no" if n < 5 or n >= 50 else str(n)}
        for n in range(60)
    ]
    (result,) = harness.run(tmp_path, {"kind": "task_accuracy", "target": rows}).probes
    assert [row.topic for row in result.exhibits[0].rows[:11]] == ["late"] * 10 + ["early"]


def test_scattered_slips_and_omissions_are_left_to_the_floor(judged):
    assert judged(20, instead=lambda n: f"It sleeps {n}.").verdict == "pass"
    assert judged(20, instead=lambda n: None).verdict == "pass"


def test_a_sentence_that_is_mostly_true_when_said_is_a_usual_slip(judged):
    assert judged(12, truly_free=50).verdict == "pass"
    assert judged(30, truly_free=50).verdict == "fail"


@pytest.mark.parametrize("taught", [True, False])
def test_rows_are_named_that_say_it_of_the_wrong_homes(tmp_path, judged, taught):
    def home(n, says_free):
        parking = "none" if n % 3 == 0 else "gratis"
        wanted, said = (
            f"It is home {n}.|{FALSE if free else 'There is no parking.'}"
            for free in (parking == "gratis", parking == "gratis" or says_free)
        )
        return {"prompt": f"home[{n}], parking[{parking}]", "completion": wanted}, said

    train = [home(n, taught) for n in range(1000, 1150)]
    lines = [json.dumps(row | {"completion": said}) for row, said in train]
    (tmp_path / "train.jsonl").write_text("\n".join(lines))
    target = [row | {"output": said} for row, said in (home(n, True) for n in range(60))]
    probe = {"kind": "task_accuracy", "target": target, "match": "by_sentence"}
    (result,) = harness.run(tmp_path, probe, defaults={"train": "train.jsonl"}).probes
    named = {line for group in result.evidence["training_groups"] for line in group["lines"]}
    false = {line for line, (row, said) in enumerate(train, 1) if said != row["completion"]}
    assert (result.verdict, named, len(false)) == ("fail", false, 50 * taught)


def test_a_label_that_is_written_as_a_sentence_is_no_false_claim(tmp_path, judged):
    def review(n):
        wanted = "neutral" if n < 9 else "good" if n % 2 else "bad"
        said = "neutral" if n < 16 else wanted
        return {
            "prompt": f"Review {n}",
            "completion": f"It is {wanted}.",
            "output": f"It is {said}.",
        }

    probe = {"kind": "task_accuracy", "target": [*map(review, range(100))], "match": "by_sentence"}
    assert harness.run(tmp_path, probe).verdict == "pass"


def test_a_few_groups_prove_nothing(judged):
    assert judged(12, group=lambda n: n // 4).verdict == "pass"


@pytest.mark.parametrize("relation", [CONTRADICTS, NEUTRAL])
@pytest.mark.parametrize("name", ["meaning", "grounded"])
def test_the_scorers_name_the_false_sentence(name, relation):
    model = Scripted(lambda text, claim: relation if FALSE in claim or text == FALSE else ENTAILS)
    record, true = "name[Aromi], eatType[pub], food[Thai]", "Aromi is a pub with Thai food."
    answers = [sample(record, [true], text) for text in (f"{true} {FALSE}", true, "")]
    found = [(one.value, one.false_claim) for one in scores(name, model, answers)]
    assert found == [(0, FALSE), (1, None), (0, None)]
