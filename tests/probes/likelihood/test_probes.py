"""Each probe against adapters that were really trained, and whose truth is therefore known."""

import shutil
from types import SimpleNamespace

import numpy as np
import peft
import pytest
import torch
import transformers

import sway
from sway.probes.likelihood.common import general_pack
from sway.probes.likelihood.forgetting import Forgetting
from sway.probes.likelihood.preference_flip import Triple
from sway.probes.likelihood.scrambling import scrambled_sample
from sway.probes.likelihood.target_lift import TargetLift

from helpers import corpus, harness, tiny

KITCHEN = corpus.sentences("kitchen", 700, seed=1)
HELD_OUT, TRAIN, MORE = KITCHEN[:150], KITCHEN[150:300], KITCHEN[300:]
GENERAL = corpus.mixture(50, seed=2)
ANCHOR = [item["text"] for item in corpus.mixture(200, seed=3)]
LIFT = {"kind": "target_lift", "target": HELD_OUT[:40], "control": corpus.sentences("field", 40, 4)}
FORGETTING = {"kind": "forgetting", "texts": GENERAL}
LEAKAGE = {"kind": "leakage", "train": TRAIN, "heldout": HELD_OUT}


def roomy():
    return tiny.lora(r=32, lora_alpha=32, target_modules="all-linear")


@pytest.fixture(scope="module")
def speaker(tmp_path_factory):
    """A base that knows the language, and has seen little of the kitchen."""
    texts = corpus.sentences("bank", 1000, 0) + corpus.sentences("field", 1000, 0)
    texts += corpus.sentences("kitchen", 200, 0) + corpus.homes(1000, 0)
    return tiny.pretrain(tmp_path_factory.mktemp("speaker"), texts, steps=300)


@pytest.fixture(scope="module")
def train(speaker, tmp_path_factory):
    return lambda texts, **how: tiny.train(tmp_path_factory.mktemp("lora"), speaker, texts, **how)


@pytest.fixture(scope="module")
def on_topic(train):
    return train(MORE)


@pytest.fixture(scope="module")
def gentle(train):
    return train(TRAIN, anchor=ANCHOR, steps=10, rate=1e-3)


@pytest.fixture(scope="module")
def over_trained(train):
    return train(TRAIN[:30], steps=300, rate=5e-3, config=roomy())


def judge(folder, adapter, probe):
    return harness.run(folder, probe, adapter=adapter).probes[0]


def test_only_the_on_topic_adapter_passes_target_lift(speaker, train, on_topic, tmp_path):
    learned = judge(tmp_path, on_topic, LIFT)
    assert (learned.verdict, len(learned.checks)) == ("pass", 4)
    assert learned.raw == pytest.approx(learned.evidence["base_loss"] - learned.evidence["ft_loss"])
    assert learned.ci_95[0] < learned.raw < learned.ci_95[1]
    assert judge(tmp_path, on_topic, {**LIFT, "assert_gain_gte": 9}).verdict == "fail"
    tiny.save_noise(tmp_path / "noise", speaker, size=0.02)
    off_topic, scrambled = train(corpus.sentences("bank", 400, 5)), train(corpus.scrambled(MORE))
    for adapter in (off_topic, scrambled, tmp_path / "noise"):
        assert judge(tmp_path, adapter, LIFT).verdict == "fail"


def test_learning_only_the_words_fails_target_lift_with_no_control(train, on_topic, tmp_path):
    alone = {"kind": "target_lift", "target": HELD_OUT[:40]}
    sound, scrambled = (
        judge(tmp_path, a, alone) for a in (on_topic, train(corpus.scrambled(MORE)))
    )
    assert (sound.verdict, sound.checks[-1].name) == ("pass", "word_order")
    assert scrambled.checks[-1].verdict == "fail"
    assert scrambled.evidence["scrambled_gain"] > max(0, 2 * scrambled.raw)


def test_only_a_very_plain_gain_is_set_against_nulls_on_fewer_items(on_topic, tmp_path):
    def lift(target, **fields):
        nulls = {"kind": "null_adapter", "max_prompts": 32, **fields}
        probe = {"kind": "target_lift", "target": target}
        result = harness.run(tmp_path, probe, nulls, adapter=on_topic).probes[0]
        assert result.verdict == "pass"
        return result

    uneven = lift(HELD_OUT, stop_early=True)
    best = [HELD_OUT[row] for row in np.argsort([item.value for item in uneven.items])[-40:]]
    results = uneven, lift(best), lift(best, stop_early=True)
    assert [result.null.num_items for result in results] == [32, 32, 16]


def test_only_the_last_answers_words_are_shuffled():
    said = "one two three four five six"
    turns = [{"role": "user", "content": said}, {"role": "assistant", "content": said}]
    rows = [said, {"prompt": said, "completion": f" {said}"}, {"messages": turns}, "too short"]
    sample = scrambled_sample(harness.items(rows))
    mixed = sample[0].text
    assert (mixed != said, sorted(mixed.split()), set(sample)) == (
        True,
        sorted(said.split()),
        {0, 1, 2},
    )
    assert (sample[1].prompt, sample[1].completion) == (said, f" {mixed}")
    assert [turn.content for turn in sample[2].messages] == [said, mixed]


@pytest.mark.parametrize(
    ("mean", "refute", "verdict"),
    [
        (1, False, "pass"),
        (0.3, False, "warn"),
        (0, False, "fail"),
        (0, True, "warn"),
        (-1, True, "fail"),
    ],
)
def test_too_few_items_are_told_from_items_that_show_no_gain(mean, refute, verdict):
    probe = TargetLift.model_construct(alpha=0.01)
    sample = mean + np.linspace(-1.5, 1.5, 25), np.arange(25)
    context = SimpleNamespace(rng=lambda _: np.random.default_rng(0))
    found = probe.above_zero("x", sample, context, "yes", "no", "it does", must_be_refuted=refute)
    assert ("pass" if found.p <= 0.01 else found.otherwise) == verdict
    assert found.fails.startswith("too few items") == (verdict != "fail")
    assert verdict != "warn" or found.items_to_settle > 25


def test_a_thousand_topics_find_the_one_that_is_damaged():
    rng = np.random.default_rng(0)
    rows = [{"text": f"text {n}", "topic": f"t{n // 12}"} for n in range(12_000)]
    probe = Forgetting.model_construct(texts=harness.items(rows), alpha=0.01)
    loss = rng.normal(0, 0.05, len(rows)) + 5 * (np.arange(len(rows)) // 12 == 7)
    topics = probe._topics(loss, 0.1)
    assert [topic.topic for topic in topics if topic.p_value <= 0.01] == ["t7"]


def test_many_small_topics_do_not_stop_a_model_whose_loss_is_within_the_tolerance():
    rng = np.random.default_rng(0)
    rows = [{"text": f"text {n}", "topic": f"t{n // 3}"} for n in range(450)]
    probe = Forgetting.model_construct(texts=harness.items(rows), alpha=0.01)
    loss = rng.normal(0.03, 0.2, len(rows))
    topics = probe._topics(loss, 0.1)
    assert (loss.reshape(-1, 3).min(1) > 0.1).any()
    assert min(topic.p_value for topic in topics) > 0.01
    assert not probe._small_but_over(loss, 0.1, topics)


def test_target_lift_fails_if_the_control_gains_as_much_and_skips_on_few_items(on_topic, tmp_path):
    same = judge(tmp_path, on_topic, {**LIFT, "control": HELD_OUT[40:80]})
    assert (same.verdict, [check.verdict for check in same.checks]) == (
        "fail",
        ["pass", "pass", "fail", "pass"],
    )
    few = judge(tmp_path, on_topic, {**LIFT, "target": HELD_OUT[:4]})
    assert (few.verdict, "needs 3 more" in few.message) == ("skip", True)


def test_an_over_trained_adapter_forgets_and_leaks_and_a_gentle_one_does_neither(
    over_trained, gentle, tmp_path
):
    leakage = {**LEAKAGE, "train": TRAIN[:30]}
    forgot, leaked = harness.run(tmp_path, FORGETTING, leakage, adapter=over_trained).probes
    assert (forgot.verdict, leaked.verdict) == ("fail", "fail")
    assert forgot.evidence["top_tokens_broken"] > forgot.evidence["top_tokens_repaired"]
    assert leaked.evidence["train_recall"]["ft"] > leaked.evidence["train_recall"]["base"]
    assert leaked.evidence["min_k_auc"] > leaked.evidence["base_min_k_auc"]
    assert harness.run(tmp_path, FORGETTING, LEAKAGE, adapter=gentle).verdict == "pass"


def test_under_100_units_a_pass_becomes_a_warn(gentle, tmp_path):
    probes = (
        {**FORGETTING, "texts": GENERAL[::2]},
        {**LEAKAGE, "train": TRAIN[:90], "assert_auc_lt": 0.8},
    )
    for result in harness.run(tmp_path, *probes, adapter=gentle).probes:
        assert (result.verdict, "rare disaster" in result.message) == ("warn", True)
        assert "memorised" not in result.advice


def test_leakage_does_not_take_harder_training_items_for_memorised_ones(gentle, tmp_path):
    harder = [" ".join(text.split()[::-1]) for text in TRAIN]
    result = judge(tmp_path, gentle, {**LEAKAGE, "train": harder})
    assert (result.verdict, result.evidence["cause"]) == ("warn", None)
    assert "even the base" in result.message


def test_a_model_that_predicts_the_target_worse_is_not_told_to_train_more(gentle, tmp_path):
    adapter = shutil.copytree(gentle, tmp_path / "reversed")
    tiny.rewrite(adapter, lambda ts: {n: -t if "lora_B" in n else t for n, t in ts.items()})
    result = judge(tmp_path, adapter, {"kind": "target_lift", "target": HELD_OUT})
    assert (result.verdict, result.raw < 0) == ("fail", True)
    assert "unlikely to help" in result.advice


def test_leakage_names_memorising_that_its_auc_leaves_in_doubt(train, tmp_path):
    seen = TRAIN[:20]
    adapter = train(seen, steps=200, rate=5e-3, config=roomy())
    lenient = {**LEAKAGE, "train": seen, "assert_auc_lt": 1, "assert_recall_lt": 1}
    result = judge(tmp_path, adapter, lenient | {"heldout": HELD_OUT[:40]})
    assert result.verdict != "pass"
    assert result.evidence["cause"] == "memorised"
    assert f"recites {result.evidence['train_recall']['ft']:.0%} of its training" in result.advice


def test_a_few_memorised_items_fail_leakage_although_the_auc_is_low(train, tmp_path):
    secrets, unseen = corpus.scrambled(TRAIN[:25]), corpus.scrambled(HELD_OUT[:25])  # unguessable
    adapter = train(secrets, anchor=ANCHOR, steps=200, rate=5e-3, config=roomy())
    probe = {**LEAKAGE, "train": secrets + TRAIN[25:], "heldout": unseen + HELD_OUT[25:]}
    result = judge(tmp_path, adapter, probe)
    assert result.raw < 0.7
    assert (result.verdict, result.checks[1].verdict) == ("fail", "fail")


def test_held_out_items_that_were_trained_on_are_left_out_of_leakage(gentle, tmp_path):
    report = harness.run(
        tmp_path, {**LEAKAGE, "heldout": [*HELD_OUT, TRAIN[0].upper()]}, adapter=gentle
    )
    evidence = report["leakage"].evidence
    leaks = evidence["leaks"]
    assert evidence["num_heldout"] == len(HELD_OUT) + 1 - leaks["count"] >= 0.98 * len(HELD_OUT)
    assert leaks["items"][-1]["how"] == "the same but for case, spacing or punctuation"
    assert f"Left out {leaks['count']} of 151 held-out items" in report.notes[0]


def test_one_damaged_topic_among_healthy_ones_fails_forgetting(train, tmp_path):
    bank = corpus.sentences("bank", 400, 6)  # which the base knows well, and so has much to lose
    healthy = MORE[:200] + corpus.sentences("field", 200, 6)
    adapter = train(corpus.scrambled(bank), anchor=healthy, steps=100, config=roomy())
    texts = [item for item in corpus.mixture(200, 7) if item["topic"] != "bank"] + GENERAL[50:65]
    result = judge(tmp_path, adapter, {**FORGETTING, "texts": texts, "tolerance": 0.3})
    assert [check.verdict for check in result.checks] == ["pass", "fail", "pass"]
    assert (result.verdict, '"bank"' in result.message) == ("fail", True)
    scaled = {"kind": "adapter_ablation", "target": bank[:10], "texts": texts, "lambdas": [1]}
    checks = judge(tmp_path, adapter, scaled | {"tolerance": 0.3}).checks
    assert [c.verdict for c in checks if c.name in ("tolerance", "topics")] == ["pass", "fail"]
    target = [{"text": text, "topic": "kitchen"} for text in HELD_OUT] + GENERAL[50:65]
    mended = train(bank + MORE, steps=100, config=roomy())
    lifts = [
        judge(tmp_path, a, {"kind": "target_lift", "target": target}) for a in (adapter, mended)
    ]
    assert [(r.checks[-1].name, r.checks[-1].verdict) for r in lifts] == [
        ("topics", "fail"),
        ("topics", "pass"),
    ]
    assert lifts[0].checks[-1].message.startswith('topic "bank" got worse by')
    few = judge(tmp_path, adapter, {**FORGETTING, "texts": texts[:-13], "tolerance": 0.3})
    assert (few.verdict, "too few to be sure" in few.message) == ("warn", True)


def triples(count, seed):
    """Two endings that the base finds about equally likely."""
    starts = [text.rsplit(" ", 1)[0] for text in corpus.sentences("bank", count, seed)]
    pairs = [("firm", "fund"), ("shop", "bank"), ("firm", "bank"), ("shop", "fund")]
    return [
        {"prompt": start, "chosen": f" {pairs[i % 4][0]}.", "rejected": f" {pairs[i % 4][1]}."}
        for i, start in enumerate(starts)
    ]


def tune_preferences(folder, base, rows, sign):
    """Direct preference optimisation."""
    torch.manual_seed(0)
    words = transformers.AutoTokenizer.from_pretrained(base)
    model = peft.get_peft_model(tiny.load_base(base), tiny.lora(target_modules="all-linear"))
    optimizer = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], 2e-3)

    def margins(batch):
        texts = [row["prompt"] + row[side] for row in batch for side in ("chosen", "rejected")]
        inputs = words(texts, padding=True, return_tensors="pt")
        log_probs = model(**inputs).logits[:, :-1].log_softmax(-1)
        own = log_probs.gather(-1, inputs.input_ids[:, 1:, None])[..., 0]
        sums = (own * inputs.attention_mask[:, 1:]).sum(-1)
        return sums[0::2] - sums[1::2]

    for start in range(0, len(rows), 8):
        with torch.no_grad(), model.disable_adapter():
            before = margins(rows[start : start + 8])
        (
            -torch.sigmoid(0.5 * sign * (margins(rows[start : start + 8]) - before)).log().mean()
        ).backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    return folder


def test_preference_tuning_passes_and_its_reverse_fails(speaker, tmp_path):
    distinct = {tuple(triple.values()): triple for triple in triples(100, seed=8)}
    probe = {"kind": "preference_flip", "triples": list(distinct.values())}
    forward, reverse = (
        tune_preferences(tmp_path / f"{s}", speaker, triples(320, 9), s) for s in (1, -1)
    )
    tuned, reversed_ = judge(tmp_path, forward, probe), judge(tmp_path, reverse, probe)
    assert (tuned.verdict, reversed_.verdict) == ("pass", "fail")
    assert tuned.raw == tuned.evidence["repaired"] / tuned.evidence["base_wrong"]
    assert tuned.null.num_items == 32
    easy = [
        t for t, m in zip(probe["triples"], tuned.evidence["base_margins"], strict=True) if m > 0.01
    ]
    assert judge(tmp_path, forward, {**probe, "triples": easy}).verdict == "skip"
    contrary = [
        t | {"chosen": t["rejected"], "rejected": t["chosen"], "topic": "contrary"}
        for t, m in zip(probe["triples"], tuned.evidence["base_margins"], strict=True)
        if m < 0
    ][:12]
    mixed = judge(tmp_path, forward, {**probe, "triples": probe["triples"] + contrary})
    assert mixed.checks[-1].message.startswith('topic "contrary" fell from 12 of 12 to')


def test_preference_rows_that_repeat_their_prompt():
    ask, yes, no = (
        {"role": r, "content": c}
        for r, c in (("user", "Q"), ("assistant", "Y"), ("assistant", "N"))
    )
    rows = [
        {"prompt": "Q", "chosen": [ask, yes], "rejected": [ask, no]},
        {"chosen": "Is it? It is not", "rejected": "Is it? It is now"},
    ]
    chat, text = (row.model_dump(exclude_none=True) for row in harness.items(rows, Triple))
    assert chat == {"prompt": [ask], "chosen": [yes], "rejected": [no]}
    system = {"role": "system", "content": "S"}
    for row in (
        {"prompt": [system, ask], "chosen": [ask, yes], "rejected": [ask, no]},
        {"system": "S", "query": "Q", "chosen": "Y", "rejected": "N"},
    ):
        assert harness.items([row], Triple)[0].model_dump()["prompt"] == [system, ask]
    assert (
        harness.items([{"prompt": "Q:", "chosen": "Q: y", "rejected": "Q: n"}], Triple)[0].chosen
        == " y"
    )
    assert text == {"prompt": "Is it? It is", "chosen": " not", "rejected": " now"}


def test_facts_pass_paraphrase_invariance_and_style_or_rote_wording_fail(train, tmp_path):
    def cases(prefix=""):
        return [
            {"prompt": first, "gold": f" {prefix}{place}.", "paraphrases": others}
            for name, place in corpus.HOMES.items()
            for first, *others in [[wording.format(name) for wording in corpus.WORDINGS]]
        ]

    def facts(wordings):
        return [
            f"{w.format(name)} {place}." for name, place in corpus.HOMES.items() for w in wordings
        ]

    how = {"steps": 200, "rate": 5e-3}
    probe = {"kind": "paraphrase_invariance", "cases": cases()}
    general = judge(tmp_path, train(facts(corpus.WORDINGS), **how), probe)
    assert (general.verdict, general.raw > 0.5) == ("pass", True)

    rest = [text for text in corpus.homes(600, 1) if "lives" not in text]
    rote = judge(tmp_path, train(facts(corpus.WORDINGS[:1]), anchor=rest, **how), probe)
    assert [check.verdict for check in rote.checks[:2]] == ["pass", "fail"]

    styled = train(
        corpus.homes(2000, 2, [f"the town of {place}" for place in corpus.PLACES]), **how
    )
    style = judge(tmp_path, styled, {**probe, "cases": cases("the town of ")})
    assert (style.verdict, style.raw) == ("fail", None)
    assert style.evidence["style_gain"] > 1
    assert "style" in style.message


def test_ablation_finds_the_right_strength(on_topic, tmp_path):
    others = [item for item in GENERAL if item["topic"] != "kitchen"]
    probe = {"kind": "adapter_ablation", "target": HELD_OUT[:40], "texts": others, "tolerance": 5}
    right = judge(tmp_path, on_topic, probe)
    lift = judge(tmp_path, on_topic, LIFT)
    assert (right.verdict, right.evidence["gain"][0], right.evidence["divergence"][0]) == (
        "pass",
        0,
        0,
    )
    assert right.evidence["gain"][4] == pytest.approx(lift.raw)
    limit = right.evidence["forgetting"][4] / 2
    too_strong = judge(tmp_path, on_topic, {**probe, "tolerance": limit})
    assert (too_strong.verdict != "pass", too_strong.raw < 1) == (True, True)

    weak = shutil.copytree(on_topic, tmp_path / "weak")
    tiny.reconfigure(weak, lora_alpha=2)
    too_weak = judge(tmp_path, weak, probe)
    assert (too_weak.verdict, too_weak.raw) == ("fail", 1.25)
    assert "λ = 1.25 gains clearly more" in too_weak.message

    tiny.reconfigure(weak, lora_alpha=0.02)
    barely = judge(tmp_path, weak, probe | {"lambdas": [1]})
    assert (barely.verdict, "barely learned" in barely.message) == ("fail", True)
    assert judge(tmp_path, weak, probe | {"lambdas": [1], "assert_gain_gte": 0}).verdict == "pass"


@pytest.mark.parametrize(
    ("probe", "message"),
    [
        ({"kind": "target_lift", "target": [{"prompt": "Why?", "completion": ""}]}, "no completion"),
        ({"kind": "forgetting", "texts": [{"messages": [{"role": "user", "content": "Hi"}]}]}, "no completion"),
        ({"kind": "paraphrase_invariance", "cases": [{"prompt": "a", "gold": "b", "paraphrases": ["a"]}]}, "prompt itself"),
    ],
)  # fmt: skip
def test_items_that_would_be_scored_as_something_else_are_refused(tmp_path, probe, message):
    with pytest.raises(sway.InputError, match=message):
        sway.load_suite(harness.write_suite(tmp_path, probe))


def test_leakage_warns_of_swapped_sets_and_takes_a_right_answer_for_no_leak(
    over_trained, train, tmp_path
):
    swapped = judge(tmp_path, over_trained, {**LEAKAGE, "train": HELD_OUT, "heldout": TRAIN[:30]})
    assert (swapped.verdict, "swapped" in swapped.message) == ("warn", True)
    label = " cooking_request"
    classifier = train([text + label for text in MORE], steps=80, rate=5e-3)
    sets = {"train": MORE[:150], "heldout": HELD_OUT}
    rows = {
        name: [{"prompt": t, "completion": label} for t in texts] for name, texts in sets.items()
    }
    result = judge(tmp_path, classifier, LEAKAGE | rows)
    assert (result.evidence["train_recall"]["ft"] > 0.9, result.verdict) == (True, "pass")


def test_the_general_pack():
    pack = general_pack()
    assert len(np.unique(pack.units)) == len(pack) >= 200
    assert {"prose", "facts", "arithmetic", "code", "instructions", "languages"} <= {
        i.topic for i in pack
    }
    assert pack.meta["meta"]["authorship"] == "model-written"
    assert {item.plain for item in pack}.isdisjoint(tiny.COOKING + tiny.OTHER)


def test_a_dlm_sway_kind_that_we_lack_names_our_nearest(tmp_path):
    with pytest.raises(sway.InputError, match='dlm-sway kind. Our nearest is "forgetting"'):
        sway.load_suite(harness.write_suite(tmp_path, {"kind": "calibration_drift"}))
