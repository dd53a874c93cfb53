"""Weights beside an adapter: a value head is read, and other trained parts are refused."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from sway import InputError
from sway.models.hf.adapter.files import open_adapter

from helpers import chatty, harness, tiny

PAIRS = [
    {"chosen": f"A {good}", "rejected": f"The {bad}"}
    for good, bad in zip(tiny.COOKING[:8], tiny.OTHER, strict=False)
]
CHATS = [{side: chatty.chat(text[:9], text) for side, text in pair.items()} for pair in PAIRS]


def add_head(folder, width, seed=0, name="value_head.safetensors"):
    torch.manual_seed(seed)
    head = torch.nn.Linear(width, 1)
    save = torch.save if name.endswith(".bin") else save_file
    save({f"v_head.summary.{key}": t for key, t in head.state_dict().items()}, folder / name)
    return head


@torch.no_grad()
def margins(model, head, pairs):
    """As LLaMA-Factory's trainer has it: the head on the last token's last hidden state."""
    words = tiny.tokenizer()

    def reward(answer):
        if isinstance(answer, str):
            inputs = words(answer + words.eos_token, return_tensors="pt")
        else:
            inputs = words.apply_chat_template(answer, return_tensors="pt")
        return head(model(**inputs, output_hidden_states=True).hidden_states[-1])[0, -1].item()

    return np.array([reward(pair["chosen"]) - reward(pair["rejected"]) for pair in pairs])


def ranked(folder, pairs, **models):
    probe = {"kind": "preference_flip", "triples": pairs, "allow_head_only": True}
    return harness.run(folder, probe, **models)


@pytest.mark.parametrize(
    ("pairs", "name"), [(PAIRS, "value_head.safetensors"), (CHATS, "value_head.bin")]
)
def test_the_head_ranks_pairs_even_with_no_prompt(base, tmp_path, pairs, name):
    adapter = tmp_path / "adapter"
    model = tiny.save_noise(adapter, base, tiny.lora(task_type="CAUSAL_LM"))
    words = tiny.tokenizer()
    words.pad_token = words.eos_token  # which must not hide the last token
    words.save_pretrained(adapter)
    for seed in (0, 1):  # the second head must not be answered from the cache
        expected = margins(model, add_head(adapter, model.config.hidden_size, seed, name), pairs)
        report = ranked(tmp_path, pairs, adapter=adapter)
        assert report.probes[0].evidence["ft_margins"] == pytest.approx(expected, abs=1e-4)
    assert report.provenance.task == "regression"


def test_a_whole_model_with_a_head_passes_only_on_pairs_that_it_ranks_rightly(base, tmp_path):
    model = tiny.save_noise(tmp_path / "adapter", base).merge_and_unload()
    model.save_pretrained(tuned := shutil.copytree(base, tmp_path / "tuned"))
    found = margins(model, add_head(tuned, model.config.hidden_size), PAIRS)
    swapped = [{"chosen": pair["rejected"], "rejected": pair["chosen"]} for pair in PAIRS]
    models = {"base": {"base": base}, "ft": {"base": tuned}}
    for sign, expected in ((1, ("pass", 1)), (-1, ("fail", 0))):
        pairs = np.where(sign * found > 0, PAIRS, swapped).tolist()
        (result,) = ranked(tmp_path, pairs, models=models).probes
        assert (result.verdict, result.raw) == expected


def test_check_judges_it_on_pairs_and_otherwise_names_the_head(base, tmp_path):
    model = tiny.save_noise(adapter := tmp_path / "adapter", base)
    add_head(adapter, model.config.hidden_size)
    (data := tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, PAIRS)))
    assert "the higher reward" in " ".join(
        harness.cli("check", adapter, "--data", data).output.split()
    )
    assert "value_head" in harness.cli("check", adapter).output


def test_a_language_model_still_needs_a_prompt(noise, tmp_path):
    (result,) = ranked(tmp_path, PAIRS, adapter=noise).probes
    assert (result.bad_input, 'it has no "prompt"' in result.message) == (True, True)


def test_a_head_of_another_width_and_a_critic_are_explained(noise, tmp_path):
    add_head(adapter := shutil.copytree(noise, tmp_path / "adapter"), 5)
    with pytest.raises(InputError, match="a value head for this base is"):
        harness.open_model(adapter)
    with pytest.raises(InputError, match="PPO's value_head"):
        harness.run(tmp_path, {"kind": "forgetting"}, adapter=adapter)


@pytest.mark.parametrize(
    ("name", "faults", "remarks"),
    [
        ("non_lora_trainables.bin", 1, 0),
        ("new_embeddings.safetensors", 1, 0),
        ("reward_head.pt", 1, 0),
        ("extra.pt", 0, 1),
        ("optimizer.pt", 0, 0),
        ("rng_state_0.pth", 0, 0),
        ("training_args.bin", 0, 0),
    ],
)
def test_no_weights_beside_an_adapter_go_unmentioned(noise, tmp_path, name, faults, remarks):
    (shutil.copytree(noise, tmp_path / "adapter") / name).touch()
    adapter = open_adapter(str(tmp_path / "adapter"))
    assert [name in said for said in adapter.faults] == [True] * faults
    assert [name in said for said in adapter.warnings] == [True] * remarks
