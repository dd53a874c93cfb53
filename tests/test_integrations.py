import subprocess
import sys
from concurrent.futures import Future
from pathlib import Path

import peft
import pytest
import torch
import transformers
from huggingface_hub import HfApi
from huggingface_hub.utils import filter_repo_objects

import sway
from sway.trainer import SwayCallback

from helpers import harness, tiny

LIFT = {"kind": "target_lift", "target": tiny.COOKING[:20]}


def train(base, folder, config, *callbacks, **settings):
    """A few steps with dropout, so that any disturbed random state or mode would show."""
    transformers.set_seed(0)
    words = transformers.AutoTokenizer.from_pretrained(base)
    network = tiny.load_base(base)
    model = peft.get_peft_model(network, config) if config else network
    arguments = transformers.TrainingArguments(
        str(folder),
        max_steps=6,
        save_steps=3,
        learning_rate=5e-3,
        use_cpu=True,
        disable_tqdm=True,
        **settings,
    )
    transformers.Trainer(
        model,
        arguments,
        data_collator=transformers.DataCollatorForLanguageModeling(words, mlm=False),
        train_dataset=[words(text) for text in tiny.COOKING],
        processing_class=words,
        callbacks=list(callbacks),
    ).train()
    return model


def test_the_callback_scores_each_save_and_leaves_training_untouched(literate, tmp_path):
    suite = harness.write_suite(tmp_path, LIFT)
    config = {"lora_dropout": 0.3, "modules_to_save": ["norm"], "use_dora": True}
    callback = SwayCallback(suite)
    watched = train(literate, tmp_path / "job", tiny.lora(**config), callback).state_dict()
    unwatched = train(literate, tmp_path / "plain", tiny.lora(**config)).state_dict()
    assert all(torch.equal(watched[name], unwatched[name]) for name in unwatched)
    assert list(callback.reports) == [3, 6]
    live = sway.Report.load(tmp_path / "job" / "_sway" / "checkpoint-3.json")["target_lift"]
    saved = sway.run(sway.load_suite(suite, adapter=tmp_path / "job" / "checkpoint-3"))[
        "target_lift"
    ]
    assert [live.raw, *live.null.draws] == pytest.approx([saved.raw, *saved.null.draws], abs=1e-6)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (tiny.lora(init_lora_weights="pissa"), "PiSSA has rewritten"),
        (tiny.lora(bias="all"), "changes the base's own weights"),
        (None, "not a PeftModel"),
    ],
)
def test_the_callback_refuses_a_model_that_cannot_be_switched_back(
    base_of, tmp_path, caplog, config, cause
):
    callback = SwayCallback(harness.write_suite(tmp_path, LIFT))
    train(base_of("qwen2"), tmp_path / "job", config, callback)
    assert (cause in caplog.text, callback.reports) == (True, {})
    assert (tmp_path / "job" / "checkpoint-6").exists()


@pytest.mark.parametrize("by", ["FSDP", "DEEPSPEED", "DTensor"])
def test_the_callback_refuses_sharding_that_the_arguments_do_not_show(
    base, tmp_path, caplog, monkeypatch, request, by
):
    model = peft.get_peft_model(tiny.load_base(base), tiny.lora())
    arguments = transformers.TrainingArguments(str(tmp_path), use_cpu=True)
    if by == "DTensor":
        from torch.distributed import device_mesh, fsdp

        store = torch.distributed.HashStore()
        torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
        request.addfinalizer(torch.distributed.destroy_process_group)
        fsdp.fully_shard(model, mesh=device_mesh.init_device_mesh("cpu", (1,)))
    else:
        monkeypatch.setenv(f"ACCELERATE_USE_{by}", "true")
    callback = SwayCallback(harness.write_suite(tmp_path, LIFT))
    callback.on_train_begin(arguments, None, None, model=model)
    assert "owns the model's weights" in caplog.text


def test_the_callbacks_own_error_does_not_stop_training(base, tmp_path, caplog):
    suite = harness.write_suite(tmp_path, {**LIFT, "target": ["word " * 600]})
    model = train(base, tmp_path / "job", tiny.lora(), SwayCallback(suite))
    assert "could not score checkpoint-6, and training goes on" in caplog.text
    assert model.training


def test_the_pytest_plugin_makes_one_test_for_each_probe(trained, tmp_path):
    few = {**LIFT, "name": "few", "target": tiny.COOKING[:2]}
    suite = harness.write_suite(
        tmp_path, LIFT, {**LIFT, "name": "greedy", "assert_gain_gte": 9}, few, adapter=trained
    )
    sway.run(suite)  # so that the inner session finds it in the cache, and starts quickly
    (tmp_path / "test_model.py").write_text(
        "import pytest\n"
        "@pytest.mark.sway(spec='suite.yaml')\ndef test_plain(): pass\n"
        "@pytest.mark.sway(spec='suite.yaml')\ndef test_own(sway_result): assert sway_result.raw < 0\n"
        "@pytest.mark.sway(spec='gone.yaml')\ndef test_gone(): pass\n"
        "def test_unmarked(sway_result): pass\n"
        "import unittest\n@pytest.mark.sway(spec='suite.yaml')\n"
        "class Old(unittest.TestCase):\n    def test_case(self): pass\n"
    )
    (tmp_path / "test_unused.py").write_text(
        "import sys\ndef test_light(): assert not {'numpy', 'pydantic', 'torch'} & set(sys.modules)\n"
    )

    def session(file):
        command = [
            sys.executable,
            "-m",
            "pytest",
            "-v",
            "--strict-markers",
            "-p",
            "no:hypothesispytest",
            file,
        ]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, check=False
        ).stdout

    shown = session("test_model.py")
    for line in (
        "test_plain[target_lift] PASSED",
        "test_plain[greedy] FAILED",
        "test_plain[few] SKIPPED",
        "test_own[target_lift] FAILED",
        "test_gone[suite] FAILED",
        "test_case FAILED",
        "Mark a plain function",
        "sway_result needs @pytest.mark.sway",
        "under 9 (assert_gain_gte)",
        "there is no such suite file",
    ):
        assert line in shown
    assert "1 passed" in session("test_unused.py")


def test_a_push_to_the_hub_leaves_out_the_callbacks_reports(
    literate, tmp_path, monkeypatch, caplog
):
    sent = set()

    def upload_folder(self=None, *, folder_path, ignore_patterns=None, **_):
        names = (p.relative_to(folder_path).as_posix() for p in Path(folder_path).rglob("*.*"))
        sent.update(filter_repo_objects(names, ignore_patterns=ignore_patterns))
        (done := Future()).set_result(None)
        return done

    monkeypatch.setattr(HfApi, "upload_folder", upload_folder)
    monkeypatch.setattr(transformers.trainer, "upload_folder", upload_folder, raising=False)
    monkeypatch.setattr(transformers.Trainer, "init_hf_repo", _with_no_repository)
    suite = harness.write_suite(tmp_path, LIFT, {"kind": "null_adapter", "enabled": False})
    callbacks = SwayCallback(suite), SwayCallback(suite, out=tmp_path / "job" / "mine")
    train(literate, tmp_path / "job", tiny.lora(), *callbacks, push_to_hub=True)
    assert list(callbacks[0].reports) == [3, 6]
    assert {name for name in sent if "checkpoint-" in name} == {"mine/checkpoint-3.json"}
    assert caplog.text.count("push_to_hub will upload") == 1


def _with_no_repository(trainer, **_):
    trainer.hub_model_id, trainer.push_in_progress = "me/model", None
