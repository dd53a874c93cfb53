"""`dictionary_drift` on its users' tables and checkpoints, and what it keeps of its own work."""

import csv
import json

import numpy as np
import pytest
import torch
import transformers
from probes.sae.test_drift import HIGH, KIND, LOW, judge, rows

from sway.errors import InputError
from sway.models.sae.layouts import locate
from sway.models.sae.weights import load

from helpers import harness, tiny


def write(path, table):
    with path.open("w") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in table for key in row)))
        writer.writeheader()
        writer.writerows(table)
    return path


def test_where_chooses_an_arm_and_keeps_shared_nulls(tmp_path):
    table = rows(HIGH, [], Arm="lora") + rows([0.1, 0.105], [], Arm="full") + rows([], LOW)
    write(tmp_path / "t.csv", table)
    with pytest.raises(InputError, match=r'"arm" has "full", "lora".*"where"'):
        judge(tmp_path, "t.csv")
    for arm, real in (("lora", HIGH), ("full", [0.1, 0.105])):
        found = harness.run(tmp_path, KIND | {"table": "t.csv", "where": {"arm": arm}}).probes[0]
        assert found.evidence == judge(tmp_path, rows(real, LOW)).evidence
    flags = ["--table", tmp_path / "t.csv", "--where", "arm=lora,qlora"]
    said = harness.cli("probe", "dictionary_drift", *flags)
    assert (said.exit_code, '"qlora"' in said.output) == (0, True)
    with pytest.raises(InputError, match="matches no row"):
        harness.run(tmp_path, KIND | {"table": "t.csv", "where": {"arm": "qlora"}})
    named = rows(HIGH, [], arm="lora") + rows([], LOW, arm="base")
    with pytest.raises(InputError, match='leaves no null chain, whose rows have "arm" "base"'):
        harness.run(tmp_path, KIND | {"table": named, "where": {"arm": "lora"}})


def test_several_tables_are_one(tmp_path):
    parts = write(tmp_path / "a.csv", rows(HIGH, [])), write(tmp_path / "b.csv", rows([], LOW))
    expected = judge(tmp_path, rows(HIGH, LOW)).evidence
    assert judge(tmp_path, ["a.csv", {"path": "b.csv"}]).evidence == expected
    flags = "--table", parts[0], "--table", parts[1], "--json", tmp_path / "r.json"
    assert harness.cli("probe", "dictionary_drift", *flags).exit_code == 0
    assert json.loads((tmp_path / "r.json").read_text())["probes"][0]["evidence"] == expected


@pytest.mark.parametrize("planted", [[], [3, 77, 150]])
def test_latents_are_judged_against_their_own_null(tmp_path, planted):
    rng = np.random.default_rng(0)
    start, restless = rng.standard_normal((200, 32)), np.exp(rng.normal(-3, 1, (200, 1)))
    restless[planted] = 0.01  # so that, even with the plant, many others move further
    torch.save(torch.tensor(start), tmp_path / "start.pt")
    chains = {"real_chains": [], "null_chains": []}
    for (arm, own), seed in ((pair, seed) for pair in chains.items() for seed in range(5)):
        decoder = start + restless * rng.standard_normal(start.shape)
        decoder[planted, 0] += 0.5 * (arm == "real_chains")
        torch.save({"state_dict": {"W_dec": torch.tensor(decoder)}}, tmp_path / f"{arm}{seed}.pt")
        own.append(["start.pt", f"{arm}{seed}.pt"])
    found = harness.run(tmp_path, KIND | chains).probes[0].evidence
    assert (sorted(one["latent"] for one in found["drifted"]), found["num_drifted"]) == (
        planted,
        len(planted),
    )


def test_the_trained_saes_are_saved_and_give_the_same_drift(tmp_path, literate, trained):
    hook, sizes = "blocks.1.hook_resid_post", {"num_latents": 32, "k": 4, "seeds": 2, "steps": 2}
    probe = KIND | sizes | {"texts": tiny.TEXTS, "hook": hook, "initial_updates": 60, "updates": 10}
    suite = harness.write_suite(tmp_path, probe, adapter=trained)
    assert harness.cli("run", suite).exit_code == 0  # which caches a result without them
    harness.cli("run", suite, "--out", tmp_path)
    found = json.loads((tmp_path / "report.json").read_text())["probes"][0]["evidence"]
    saes = tmp_path / "dictionary_drift" / "saes" / hook
    chains = {
        f"{arm}_chains": [
            [saes / "step-0", *sorted((saes / f"{arm}-{n}").iterdir())] for n in (0, 1)
        ]
        for arm in ("real", "null")
    }
    again = harness.run(tmp_path, KIND | chains).probes[0].evidence
    for ours, theirs in zip(found["cells"], again["cells"], strict=True):
        assert (ours["real"], ours["null"]) == (theirs["real"], theirs["null"])
    saved = locate(saes / "step-0")
    assert (saved.hook, load(saved).k, saved.config["metadata"]["model_name"]) == (
        hook,
        4,
        str(literate),
    )
    assert len((tmp_path / "dictionary_drift" / "latents.csv").read_text().splitlines()) == 1 + 32
    assert found["fidelity"]["loss_recovered_vs_mean"] not in (
        None,
        found["fidelity"]["loss_recovered"],
    )


def test_the_mean_is_spliced_in_as_a_plain_hook_would(base):
    from sway.models.requests import SplicedLoss
    from sway.models.views import BASE
    from sway.probes.sae.drift.training import _constant

    x = np.random.default_rng(0).standard_normal((9, 32)).astype(np.float32)
    mean = _constant(x, np.arange(9))
    request = SplicedLoss(items=harness.items(tiny.TEXTS[:1]), hook="layers.0", replacement=mean)
    found = harness.open_model(base=base).measure(request, [BASE])[BASE]["loss"][0]
    plain = tiny.load_base(base)
    ids = transformers.AutoTokenizer.from_pretrained(base)(
        tiny.TEXTS[0], return_tensors="pt"
    ).input_ids

    def splice(_module, _inputs, output):
        output[0, 1:] = torch.tensor(x.mean(0))

    plain.model.layers[0].register_forward_hook(splice)
    with torch.no_grad():
        loss = torch.nn.functional.cross_entropy(
            plain(ids).logits[0, 1:-1], ids[0, 2:], reduction="sum"
        )
    assert found == pytest.approx(loss.item(), rel=1e-4)
