import csv
import os
import shutil
import socket
import subprocess
import sys

import peft
import pytest

import sway
from sway.models.hf import pretrained
from sway.models.hf.causal.model import CausalModel
from sway.models.ranks import RankGroup, RankLost, joined_ranks
from sway.models.views import BASE
from sway.runner.sweep import expand

from helpers import chatty, harness, tiny

PROBES = [
    {"kind": "target_lift", "target": tiny.COOKING[:20]},
    {"kind": "forgetting", "texts": tiny.OTHER[:20]},
    {"kind": "delta_kl", "prompts": tiny.TEXTS},
]


def raws(report):
    return [[r.raw, *(r.null.draws if r.null else [])] for r in report.probes]


@pytest.fixture
def job(trained, tmp_path):
    """A training folder whose adapter grows stronger, with one broken checkpoint."""
    for step in (50, 200, 600, 1000):
        shutil.copytree(trained, tmp_path / "job" / f"checkpoint-{step}")
        tiny.reconfigure(tmp_path / "job" / f"checkpoint-{step}", lora_alpha=step / 125)
    (tmp_path / "job" / "checkpoint-600" / "adapter_model.safetensors").write_bytes(b"")
    return tmp_path / "job"


def test_a_sweep_loads_and_runs_the_base_once_and_survives_a_broken_checkpoint(
    job, tmp_path, monkeypatch
):
    loads, base_passes = [], []
    load, logits = pretrained.load_weights, CausalModel.logits

    def counted(model, batch):
        base_passes.extend([batch] * (model._view == BASE))
        return logits(model, batch)

    monkeypatch.setattr(
        pretrained, "load_weights", lambda *a, **k: loads.append(a) or load(*a, **k)
    )
    monkeypatch.setattr(CausalModel, "logits", counted)
    suite = harness.write_suite(tmp_path, *PROBES)
    result = harness.cli("sweep", suite, *sorted(job.iterdir()), "--out", tmp_path / "out")
    assert (result.exit_code, len(loads), len(base_passes)) == (
        3,
        1,
        len(PROBES) + 1,
    )  # shuffled words
    assert "the file is empty" in " ".join(result.stdout.split())
    rows = list(csv.DictReader((tmp_path / "out" / "sweep.csv").read_text().splitlines()))
    assert [row["adapter"] for row in rows] == [f"checkpoint-{n}" for n in (50, 200, 600, 1000)]
    assert rows[2]["verdict"] == "error"
    assert float(rows[0]["gain"]) < float(rows[1]["gain"]) < float(rows[3]["gain"])
    assert "checkpoint-1000" in (tmp_path / "out" / "sweep.svg").read_text()
    alone = sway.run(sway.load_suite(suite, adapter=job / "checkpoint-1000"), cache=False)
    assert raws(sway.Report.load(tmp_path / "out" / "checkpoint-1000" / "report.json")) == raws(
        alone
    )


def test_no_kind_of_adapter_leaves_a_trace_for_the_next(base_of, tmp_path):
    base, ends = base_of("qwen2", tie_word_embeddings=True), ["embed_tokens", "lm_head"]
    grow = {"prepare": lambda network: network.resize_token_embeddings(tiny.VOCAB + 3)}
    kinds = {
        "a": (tiny.lora(modules_to_save=ends), grow),
        "b": (tiny.lora(bias="all", use_dora=True), {}),
        "c": (peft.IA3Config(target_modules=["k_proj"], feedforward_modules=[]), {}),
        "d": (tiny.lora(init_lora_weights="pissa", trainable_token_indices=[5]), {}),
        "e": (tiny.lora(), {}),
    }
    for name, (config, how) in kinds.items():
        tiny.save_noise(tmp_path / name / "final", base, config, **how)
    suite = harness.write_suite(tmp_path, PROBES[1])
    adapters = [tmp_path / name / "final" for name in kinds]
    assert harness.cli("sweep", suite, *adapters, "--out", tmp_path / "out").exit_code == 0
    for name, adapter in zip(kinds, adapters, strict=True):
        swept = sway.Report.load(tmp_path / "out" / f"{name}-final" / "report.json")
        assert raws(swept) == raws(sway.run(sway.load_suite(suite, adapter=adapter), cache=False))


def test_a_sweep_takes_the_checkpoints_of_a_full_fine_tune(literate, tmp_path):
    for step in (2, 10):
        folder = tmp_path / "job" / f"checkpoint-{step}"
        tiny.fit(folder, tiny.load_base(literate), literate, tiny.COOKING, steps=step)
    result = harness.cli("sweep", harness.write_suite(tmp_path, PROBES[0]), tmp_path / "job")
    assert result.exit_code == 3
    assert "does not say what its base is" in " ".join(result.stdout.split())
    models = {"base": {"base": literate}, "ft": {"base": folder}}
    suite = harness.write_suite(tmp_path, PROBES[0], models=models)
    assert harness.cli("sweep", suite, tmp_path / "job", "--out", tmp_path / "out").exit_code == 0
    swept = sway.Report.load(tmp_path / "out" / "checkpoint-10" / "report.json")
    assert raws(swept) == raws(sway.run(suite, cache=False))


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["lr0.001", "lr=1e-4"], ["lr0.001", "lr=1e-4"]),
        (["a/checkpoint-1", "b/checkpoint-2", "c"], ["a-checkpoint-1", "b-checkpoint-2", "c"]),
        (["x/a-b/c", "x-a/b/c", "x/a/b-c", "x/a/b/c"], ["1-c", "2-c", "3-b-c", "4-c"]),
    ],
)
def test_labels_are_readable_and_never_shared(tmp_path, names, labels):
    for name in names:
        (tmp_path / name).mkdir(parents=True)
    assert list(expand([str(tmp_path / name) for name in names])) == labels


def test_a_sweep_over_two_bases_says_so(trained, noise, tmp_path):
    result = harness.cli("sweep", harness.write_suite(tmp_path, PROBES[1]), trained, noise)
    assert "These sit on 2 bases" in result.stdout


def test_a_sweep_that_loses_a_rank_keeps_its_table(job, tmp_path, monkeypatch):
    def gather(self, answer):
        if isinstance(answer, list) and "checkpoint-200" in str(answer[0])[:20]:
            raise RankLost("another rank has died")
        return [answer]

    monkeypatch.setattr(RankGroup, "gather", gather)
    result = harness.cli("sweep", harness.write_suite(tmp_path, PROBES[1]), job, "--out", job / "o")
    assert (result.exit_code, "another rank has died" in result.stderr) == (3, True)
    assert (job / "o" / "sweep.csv").read_text().count("incomplete") == 3


def test_a_clusters_variables_alone_make_no_team(monkeypatch):
    for name, value in {"WORLD_SIZE": "2", "RANK": "0", "MASTER_ADDR": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("LOCAL_RANK", raising=False)
    with joined_ranks() as ranks:
        assert ranks.size == 1


def two_ranks(*arguments, in_rank_1=""):
    """Two gloo ranks on 127.0.0.1, with the environment that torchrun gives and no supervisor."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    shared = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "WORLD_SIZE": "2",
        "OMP_NUM_THREADS": "1",
    }
    ranks = [
        subprocess.Popen(
            [
                sys.executable,
                "-c",
                f"{in_rank_1 * rank}\nfrom sway.cli import main; main()",
                *map(str, arguments),
            ],
            env=os.environ | shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in range(2)
    ]
    try:
        return [(rank.communicate(timeout=240)[0], rank.returncode) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()


ON_EACH_PASS = (
    "import os; from sway.models.hf.causal.model import CausalModel as M; logits = M.logits\n"
    "M.logits = lambda m, b: {} or logits(m, b)"
)


def assert_close(one, other):
    for ours, theirs in zip(raws(one), raws(other), strict=True):
        assert ours == pytest.approx(theirs, abs=1e-6)
    assert [r.verdict for r in one.probes] == [r.verdict for r in other.probes]


@pytest.mark.slow
def test_two_ranks_divide_a_runs_batches(trained, tmp_path):
    suite = harness.write_suite(
        tmp_path, *PROBES, models={"ft": {"adapter": trained, "batch_tokens": 128}}
    )
    lead, helper = two_ranks(
        "run", suite, "--json", tmp_path / "r.json", in_rank_1=ON_EACH_PASS.format("print('.')")
    )
    assert (lead[1], helper[1], "Verdict" in lead[0], set(helper[0].split())) == (0, 0, True, {"."})
    assert_close(sway.Report.load(tmp_path / "r.json"), sway.run(suite, cache=False))


@pytest.mark.slow
def test_two_ranks_write_the_answers_that_one_does(chat_adapter, tmp_path):
    probe = {"kind": "format_validity", "format": "json", "temperature": 1.5}
    suite = harness.write_suite(
        tmp_path, probe | {"prompts": chatty.HELD_OUT}, adapter=chat_adapter()
    )
    tell = (
        "from sway.models.hf.causal.model import CausalModel as M; observe = M.observe\n"
        "M.observe = lambda *given: print('.') or observe(*given)"
    )
    lead, helper = two_ranks("run", suite, "--out", tmp_path / "two", in_rank_1=tell)
    harness.cli("run", suite, "--out", tmp_path / "one", "--no-cache")
    one, two = (tmp_path / name / "format_validity" / "outputs.jsonl" for name in ("one", "two"))
    assert (lead[1], helper[1], set(helper[0].split())) == (0, 0, {"."})
    assert one.read_text() == two.read_text()


@pytest.mark.slow
def test_two_ranks_divide_a_sweeps_adapters(job, tmp_path):
    suite = harness.write_suite(tmp_path, *PROBES)
    tell = ON_EACH_PASS.format("print(os.path.basename(m.provenance.ft))")
    lead, helper = two_ranks("sweep", suite, job, "--out", tmp_path / "out", in_rank_1=tell)
    assert (lead[1], helper[1], set(helper[0].split())) == (
        3,
        0,
        {"checkpoint-200", "checkpoint-1000"},
    )
    for name in ("checkpoint-50", "checkpoint-1000"):
        alone = sway.run(sway.load_suite(suite, adapter=job / name), cache=False)
        assert_close(sway.Report.load(tmp_path / "out" / name / "report.json"), alone)


@pytest.mark.slow
def test_a_rank_that_dies_ends_the_run_with_an_error(trained, tmp_path):
    suite = harness.write_suite(
        tmp_path, *PROBES, models={"ft": {"adapter": trained, "batch_tokens": 128}}
    )
    lead, _ = two_ranks("run", suite, in_rank_1=ON_EACH_PASS.format("os.kill(os.getpid(), 9)"))
    assert (lead[1], "Another rank has died" in lead[0]) == (3, True)
