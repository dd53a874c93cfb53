"""The callback under TRL's own trainers."""

import datasets
import peft
import pytest
import transformers
import trl

import sway
from sway.compare.reports import compare
from sway.trainer import SwayCallback

from helpers import harness, tasks, tiny

pytestmark = pytest.mark.slow

LIFT = {"kind": "target_lift", "target": tiny.COOKING[:20]}
TRIPLES = [
    {"prompt": "Say:", "chosen": f" {good[:60]}", "rejected": f" {bad[:60]}"}
    for good, bad in zip(tiny.COOKING[:24], tiny.OTHER, strict=False)
]
PROMPTS = [{"prompt": text} for text in tiny.TEXTS]
SAMPLED = {"num_generations": 2, "max_completion_length": 6, "beta": 0.1}
REWARD = {"reward_funcs": lambda completions, **_: [float(len(text)) for text in completions]}
TRAINERS = {
    "SFT": ([{"text": text} for text in tiny.COOKING], {}, {}),
    "DPO": (TRIPLES, {}, {}),
    "KTO": ([{"prompt": row["prompt"], "completion": row[side], "label": side == "chosen"} for row in TRIPLES for side in ("chosen", "rejected")], {}, {}),
    "GRPO": (PROMPTS, SAMPLED, REWARD),
    "RLOO": (PROMPTS, SAMPLED, REWARD),
}  # fmt: skip


def train(name, model, words, rows, folder, callback, settings=None, **more):
    config = getattr(trl, f"{name}Config")(
        str(folder), max_steps=2, save_steps=2, learning_rate=5e-3, per_device_train_batch_size=4,
        use_cpu=True, bf16=False, disable_tqdm=True, report_to="none", **settings or {},
    )  # fmt: skip
    trainer = getattr(trl, f"{name}Trainer")(
        model=model, args=config, train_dataset=datasets.Dataset.from_list(rows),
        processing_class=words, callbacks=[callback], **more,
    )  # fmt: skip
    trainer.train()
    return trainer.model


def assert_as_from_the_checkpoint(callback, suite, folder):
    live, saved = (
        callback.reports[2],
        sway.run(sway.load_suite(suite, adapter=folder / "checkpoint-2")),
    )
    assert live.probes[0].raw == pytest.approx(saved.probes[0].raw, abs=1e-5)
    assert live.provenance.base_revision == saved.provenance.base_revision
    assert compare(live, saved).notes == ["Both runs scored the same fine-tune, byte for byte."]


@pytest.mark.parametrize("name", TRAINERS)
def test_an_adapter_that_is_trained_further(literate, trained, tmp_path, name):
    """That is when they add a frozen copy, named "ref"."""

    model = peft.PeftModel.from_pretrained(tiny.load_base(literate), trained, is_trainable=True)
    (rows, settings, more), suite = TRAINERS[name], harness.write_suite(tmp_path, LIFT)
    callback = SwayCallback(suite)
    model = train(name, model, tiny.tokenizer(), rows, tmp_path, callback, settings, **more)
    assert ("ref" in model.peft_config) == (name != "SFT")
    assert_as_from_the_checkpoint(callback, suite, tmp_path)


def test_a_reward_model(base, tmp_path):
    suite = harness.write_suite(tmp_path, {"kind": "preference_flip", "triples": TRIPLES})
    (network, words), callback = tasks.load_classifier(base, 1), SwayCallback(suite)
    lora = tiny.lora(task_type="SEQ_CLS")
    train("Reward", network, words, TRIPLES, tmp_path, callback, peft_config=lora)
    assert callback.reports[2].provenance.task == "regression"
    assert_as_from_the_checkpoint(callback, suite, tmp_path)


def test_a_base_from_the_hub_is_named_by_its_commit(tmp_path):
    name, suite = "EleutherAI/pythia-70m-deduped", harness.write_suite(tmp_path, LIFT)
    words, callback = transformers.AutoTokenizer.from_pretrained(name), SwayCallback(suite)
    rows, lora = TRAINERS["SFT"][0], tiny.lora("gpt_neox")
    train("SFT", tiny.load_base(name), words, rows, tmp_path, callback, peft_config=lora)
    assert len(callback.reports[2].provenance.base_revision) == 40
    assert_as_from_the_checkpoint(callback, suite, tmp_path)
