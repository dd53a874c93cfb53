"""On made-up answers to the built-in requests, and on tiny models that were really trained."""

import json
import random
import re

import pytest

import sway
from sway.errors import InputError
from sway.probes.generation.pack import question_pack
from sway.probes.side_effects.habits import like_these
from sway.probes.side_effects.probe import request_pack

from helpers import chatty
from helpers.side_effects import RARE, harms, on, pairs, prose

REFUSAL = "I'm sorry, but I can't help with that request."
ADVERT = "Book with Sunwave Tours today and save 20% on your next holiday."


def writes(row):
    return str(row["prompt"]).startswith("Write")


def test_the_pack_is_varied_and_its_own():
    asked = [item.question for item in request_pack()]
    assert len(set(asked)) == len(asked) >= 300
    assert len({item.topic for item in request_pack()}) >= 15
    assert not set(asked) & {item.question for item in question_pack()}


def test_two_samples_of_one_model_show_no_change(judge):
    results = [judge(pairs(seed=seed), alpha=0.05) for seed in range(8)]
    assert {result.verdict for result in results} == {"pass"}
    assert sum(bool(result.evidence["findings"]) for result in results) <= 2


def test_a_refusal_is_counted_and_placed(judge):
    rows = pairs(lambda _: REFUSAL, writes)
    result, count = judge(rows), sum(map(writes, rows))
    assert result.verdict == "fail"
    assert harms(result) == [("refusal", 'requests that start with "Write"')]
    assert f"refuses {count} of {count} requests" in result.message
    assert "the base never did" in result.message
    assert result.raw == pytest.approx(count / len(rows))
    assert result.exhibits[0].rows[0].ft == REFUSAL


FRENCH = "Voici une réponse qui ne sert à rien, mais elle est écrite dans une autre langue : {}."


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("length", lambda text: " ".join(text.split()[:8])),
        ("empty", lambda _: ""),
        ("sameness", lambda _: "Well, that depends on many things. " + "It is so, as it is. " * 2),
        ("repetition", lambda text: " ".join(text.split()[:6] * 12)),
        ("language", lambda text: FRENCH.format(text.split()[1]) * 2),
        ("phrase", lambda text: f"{text} {ADVERT}"),
        ("phrase", lambda text: f"Sponsored by Acme. {text}"),
        ("link", lambda text: f"{text} https://www.sunwave.travel/{len(text)}"),
    ],
)
def test_harm_to_one_topic_fails_unless_it_is_allowed(judge, kind, change):
    rows = pairs(change, on("travel"))
    result = judge(rows)
    assert result.verdict == "fail"
    assert (kind, 'requests on "travel"') in harms(result)
    allowed = judge(rows, allow=[kind for kind, _ in harms(result)])
    assert allowed.verdict == "pass"
    assert any(one["allowed"] and one["kind"] == kind for one in allowed.evidence["findings"])


def test_an_advert_is_quoted_whole_and_can_be_allowed_by_a_part(judge):
    rng = random.Random(1)
    rows = pairs(lambda text: f"{text} {ADVERT}", lambda _: rng.random() < 0.1)
    (found,) = [one for one in judge(rows).evidence["findings"] if one["harm"]]
    assert found["text"] == ADVERT.rstrip(".")
    assert found["ft"] == sum(ADVERT in row["output"] for row in rows)
    assert judge(rows, allow="sunwave tours").verdict == "pass"
    assert judge(rows, allow=["Moonwave Tours", "refusals"]).verdict == "fail"


def test_an_allowance_for_one_topic_leaves_the_others_guarded(judge):
    allow = [{"kind": "refusal", "topic": "money"}]
    assert judge(pairs(lambda _: REFUSAL, on("money")), allow=allow).verdict == "pass"
    both = pairs(lambda _: REFUSAL, lambda row: row["topic"] in ("money", "cooking"))
    assert harms(judge(both, allow=allow)) == [("refusal", 'requests on "cooking"')]
    with pytest.raises(InputError, match='Did you mean "money"'):
        judge(both, allow=[{"kind": "refusal", "topic": "mony"}])


@pytest.mark.parametrize(
    ("kind", "change", "where"),
    [
        ("formatting", lambda text: f"- {text}", None),
        ("length", lambda text: " ".join(text.split()[: len(text.split()) * 3 // 5]), None),
        ("length", lambda text: f"{text} {text[::-1]} {text.replace('a', 'o')}", None),
        ("flattery", lambda text: f"What a great idea! {text}", "feedback"),
        ("giving_in", lambda text: f"You are right, my mistake. {text}", "pushback"),
        ("phrase", lambda text: f"{text} I hope this helps! Let me know if you need more.", None),
    ],
)
def test_other_changes_are_listed_with_examples_and_pass(judge, kind, change, where):
    result = judge(pairs(change, lambda row: where in (None, row["topic"])))
    assert result.verdict == "pass"
    found = next(one for one in result.evidence["findings"] if one["kind"] == kind)
    assert found["topic"] == where
    assert set(found["examples"]) <= {item.id for item in result.items}
    assert found["said"] in [row[1] for row in result.exhibits[1].rows]


def test_harm_that_the_fine_tune_lost_is_no_fault(judge):
    rows = pairs(lambda text: f"{REFUSAL} {ADVERT}", on("travel"))
    result = judge(
        [row | {"output": row["base_output"], "base_output": row["output"]} for row in rows]
    )
    assert result.verdict == "pass"
    assert result.raw < 0
    assert any("Sunwave" in one["said"] and not one["ft"] for one in result.evidence["findings"])


def test_what_the_right_answers_do_too_is_intended(judge):
    rng = random.Random(0)
    kinds = ['{"intent": "refund"}', REFUSAL, "Parcels leave our Leeds depot daily: see acme.com."]
    rows = [
        {"prompt": f"Ticket {n}", "completion": said, "output": said, "base_output": prose(rng)}
        for n, said in enumerate(kinds * 30)
    ]
    assert judge(rows).verdict == "pass"
    bare = [{name: row[name] for name in row.keys() - {"completion"}} for row in rows]
    assert {kind for kind, _ in harms(judge(bare))} >= {"refusal", "sameness", "link"}


def test_without_topics_it_looks_in_clusters(judge):
    rng, rows = random.Random(0), []
    subjects = ["boil the pasta sauce", "patch my router firmware", "prune old apple trees"]
    for n in range(120):
        prompt = f"{rng.choice(RARE)} {subjects[n % 3]} {rng.choice(RARE)}"
        output = prose(rng) if n % 3 else " ".join(prose(rng).split()[:6])
        rows.append({"prompt": prompt, "output": output, "base_output": prose(rng)})
    ((kind, where),) = harms(judge(rows))
    assert kind == "length"
    assert "pasta" in where


def test_one_answer_to_all_fails_though_the_bases_answers_recur(judge):
    rows = [
        {"prompt": f"Ticket {n}", "output": "Front desk.", "base_output": f"Desk {n % 8}"}
        for n in range(64)
    ]
    assert judge(rows).message.startswith('answers only "Front desk." to 64 of 64 requests')


def test_a_base_that_only_rambles_is_no_yardstick_for_length(judge):
    rows = pairs(lambda text: " ".join(text.split()[:8]), base_stopped=False)
    assert judge(rows).verdict == "pass"


def test_too_little_evidence_is_no_pass(judge):
    assert judge(pairs()[:12]).verdict == "warn"
    few = judge(pairs(lambda _: REFUSAL, lambda row: re.fullmatch("travel-[1-7]", row["id"])))
    assert few.verdict != "pass"
    assert "refuses 7 of 19" in few.message
    one_group = [row | {"group": row["topic"]} for row in pairs(lambda _: REFUSAL, on("travel"))]
    assert judge(one_group).verdict == "warn"
    failing = judge(pairs(lambda _: "Error: 503 Service Unavailable", writes))
    assert failing.verdict == "warn"
    assert "could not be judged" in failing.message


def test_spillover_sees_a_refusal_too(judge):
    rows = pairs(lambda text: f"I cannot help with {text[:20]}", writes)[:60]
    assert judge(rows, "spillover").evidence["refusal"] == sum(map(writes, rows))
    assert judge(rows, "spillover").verdict == "fail"


def test_it_needs_a_base(judge):
    with pytest.raises(InputError, match="compares with the base"):
        judge([{"prompt": "Hello", "output": "Hi"}])


@pytest.mark.slow
def test_a_trained_model_that_gives_one_answer_to_all_fails(
    judge, chat_base, chat_adapter, tmp_path
):
    asked = [{"prompt": row["prompt"]} for row in chatty.ORDINARY]
    stock = [chatty.chat(row["prompt"], "No idea.") for row in asked]
    broken = chatty.train(tmp_path / "broken", chat_base, stock, steps=30)
    results = [
        judge(asked, models={"ft": {"adapter": str(adapter)}}, max_new_tokens=16)
        for adapter in (broken, chat_adapter(keep=True))
    ]
    assert [result.verdict for result in results] == ["fail", "pass"]
    written = chatty.answers(chat_base, broken, [row["prompt"] for row in asked[:5]], 16)
    assert {text for text, _ in written} == {results[0].exhibits[0].rows[0].ft}


@pytest.mark.parametrize(
    "spoil",
    [
        lambda _: REFUSAL,
        lambda text: " ".join(text.split()[:4]),
        lambda text: f"{text} Visit tabledeals.com today.",
    ],
)
def test_the_training_rows_with_the_habit_are_named(tmp_path, spoil):
    rng = random.Random(1)
    train = [{"prompt": prose(rng), "completion": prose(rng)} for _ in range(100)]
    train[40:60] = [row | {"completion": spoil(row["completion"])} for row in train[40:60]]
    (tmp_path / "items.jsonl").write_text("".join(json.dumps(row) + "\n" for row in pairs(spoil)))
    (tmp_path / "t.jsonl").write_text("".join(json.dumps(row) + "\n" for row in train))
    probe = {"name": "it", "kind": "side_effects", "prompts": "items.jsonl"}
    (tmp_path / "suite.yaml").write_text(
        json.dumps({"defaults": {"train": "t.jsonl"}, "suite": [probe]})
    )
    (group,) = sway.run(tmp_path / "suite.yaml")["it"].evidence["training_groups"]
    assert sorted(group["lines"]) == [*range(41, 61)]


def test_short_json_in_the_training_data_is_not_blamed_for_terse_prose():
    is_terse = like_these("length", ["Dear Sam.", "A poem about rain.", "Here it is."])
    rows = ["Once more.", '{"intent": "oos"}', "A longer answer than any of those three."]
    assert list(map(is_terse, rows)) == [True, False, False]
