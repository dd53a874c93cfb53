"""A sentence encoder's views against sentence-transformers' own embeddings."""

import json

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

from sway.models.requests import Embeddings
from sway.models.views import BASE, FT, View

from helpers import harness, tasks

pytestmark = pytest.mark.slow

ROWS = tasks.paired(20, 1)
REQUEST = Embeddings(items=harness.items(ROWS))
PROMPTS = {"query": "word1 word2 ", "document": "word3 "}


def expected(folder):
    encoder = SentenceTransformer(str(folder), device="cpu")
    return {
        "vectors": encoder.encode_query([row["anchor"] for row in ROWS]),
        "pair_vectors": encoder.encode_document([row["positive"] for row in ROWS]),
    }


@pytest.mark.parametrize("whole", [pytest.param(False, marks=pytest.mark.newest), True])
def test_each_side_has_its_own_prompts_and_pooling(task_base, tmp_path, whole):
    base = task_base("bert")
    tasks.train_encoder(tmp_path, base, ROWS, whole=whole, steps=4, rate=1e-2, prompts=PROMPTS)
    pooling = tmp_path / "1_Pooling" / "config.json"
    pooling.write_text(json.dumps(json.loads(pooling.read_text()) | {"pooling_mode": "cls"}))
    model = harness.open_model(base=base, **{"checkpoint" if whole else "adapter": tmp_path})
    found = model.measure(REQUEST, [View(seed=1), BASE, FT])
    assert model.provenance.task == "embedding"
    for view, folder in ((BASE, base), (FT, tmp_path)):
        for name, vectors in expected(folder).items():
            assert found[view][name] == pytest.approx(vectors, abs=1e-4)
            assert np.abs(found[View(seed=1)][name] - vectors).max() > 1e-2
    said = 'the fine-tune reads each query after its prompt, "word1 word2".'
    assert said in model.remarks(REQUEST).notes


@pytest.mark.newest
def test_an_adapter_saved_without_its_steps_takes_its_bases(task_base, tmp_path):
    base = tmp_path / "base"
    SentenceTransformer(str(task_base("bert")), prompts=PROMPTS).save(str(base))
    folder = tasks.train_encoder(tmp_path / "ft", base, ROWS, steps=4, rate=1e-2)
    wanted = expected(folder)
    for name in ("modules.json", "config_sentence_transformers.json"):
        (folder / name).unlink()
    found = harness.open_model(folder).measure(REQUEST, [FT])[FT]
    assert found["vectors"] == pytest.approx(wanted["vectors"], abs=1e-4)


@pytest.mark.parametrize("trusted", [False, True])
def test_an_encoders_own_code_runs_only_if_trusted(task_base, tmp_path, trusted):
    folder = tmp_path / "encoder"
    SentenceTransformer(str(task_base("bert"))).save(str(folder))
    (folder / "own.py").write_text(
        "from transformers import BertModel\nclass Own(BertModel):\n    pass\n"
        f"open({str(tmp_path / 'ran')!r}, 'w').close()\n"
    )
    config = folder / "config.json"
    own = {"auto_map": {"AutoModel": "own.Own"}}
    config.write_text(json.dumps(json.loads(config.read_text()) | own))
    probe = {"kind": "linear_head", "data": tasks.labelled(45, 1), "embedding_model": folder}
    suite = harness.write_suite(tmp_path, probe, models={"ft": {"trust_remote_code": True}})
    result = harness.cli("run", suite, *["--trust-remote-code"] * trusted)
    assert (result.exit_code, (tmp_path / "ran").exists()) == (0, trusted), result.output


def test_a_loaded_encoder_is_not_mapped_from_its_file(task_base, tmp_path):
    """Or `cp`, which first empties the file, would end the process with a bus error."""
    SentenceTransformer(str(task_base("bert"))).save(str(tmp_path))
    network = harness.open_model(base=tmp_path).network
    before = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    weights = tmp_path / "model.safetensors"
    with weights.open("r+b") as file:
        file.write(bytes(weights.stat().st_size))
    assert all(tensor.equal(before[name]) for name, tensor in network.state_dict().items())
