"""Files that change during a run: it is refused, and nothing wrong is left in the cache."""

import shutil

import pytest
from safetensors.torch import load_file, save_file

import sway
import sway.runner.sweep
from sway.models.hf.model import HFModel
from sway.models.hf.source import HFSource
from sway.probes.routing.affinity.probe import RoutingAffinity

from helpers import harness, tiny

KEPT = {"kind": "forgetting", "texts": tiny.OTHER[:12]}
MOVED = {"kind": "delta_kl", "prompts": tiny.TEXTS[:12]}
WEIGHTS = "model.safetensors"


@pytest.fixture
def folders(base, tmp_path):
    made = {name: shutil.copytree(base, tmp_path / name) for name in ("base", "tuned", "other")}
    tripled = {name: 3 * tensor for name, tensor in load_file(base / WEIGHTS).items()}
    save_file(tripled, made["other"] / WEIGHTS, {"format": "pt"})
    return made


def before_call(monkeypatch, owner, method, action, number=1):
    original, calls = getattr(owner, method), []

    def patched(*arguments, **options):
        calls.append(None)
        if len(calls) == number:
            action()
        return original(*arguments, **options)

    monkeypatch.setattr(owner, method, patched)


def overwrite(source, target):
    """In place, and with its old time, as `cp --preserve` onto an existing file can."""
    with target.open("r+b") as file:
        shutil.copystat(target, source)
        file.write(source.read_bytes())
    shutil.copystat(source, target)


def kept_in(cache):
    return [p for p in cache.rglob("*") if p.is_file() and "hashes" not in p.parts]


@pytest.mark.parametrize("flags", [[], ["--no-cache"]])
def test_a_base_overwritten_in_mid_run(folders, noise, tmp_path, monkeypatch, cache, flags):
    models = {"base": {"base": folders["base"]}, "ft": {"adapter": noise}}
    suite = harness.write_suite(
        tmp_path, KEPT, KEPT | {"name": "b", "texts": tiny.COOKING[:9]}, models=models
    )
    change = lambda: overwrite(folders["other"] / WEIGHTS, folders["base"] / WEIGHTS)  # noqa: E731
    before_call(monkeypatch, HFModel, "run", change, number=2)
    result = harness.cli("run", suite, "--out", tmp_path / "out", *flags)
    assert (result.exit_code, f"{WEIGHTS} changed during the run" in result.stderr) == (2, True)
    assert not kept_in(cache)
    assert not list((tmp_path / "out").iterdir())


def test_a_fine_tune_replaced_between_hashing_and_loading(folders, base, tmp_path, monkeypatch):
    def run(tuned):
        models = {"base": {"base": folders["base"]}, "ft": {"base": tuned}}
        return harness.run(tmp_path, KEPT, models=models)["forgetting"].raw

    def replace():
        shutil.copy(folders["other"] / WEIGHTS, tmp_path / "new").replace(
            folders["tuned"] / WEIGHTS
        )

    before_call(monkeypatch, HFSource, "load", replace)
    with pytest.raises(sway.InputError, match="changed during the run"):
        run(folders["tuned"])
    assert run(shutil.copytree(base, tmp_path / "untouched")) == 0
    assert abs(run(folders["tuned"])) > 0.1


def test_an_adapter_may_change_once_it_is_loaded(adapter, tmp_path, monkeypatch):
    expected = sway.run(harness.write_suite(tmp_path, KEPT, adapter=adapter), cache=False)
    before_call(monkeypatch, HFModel, "run", lambda: shutil.rmtree(adapter))
    assert sway.run(tmp_path / "suite.yaml")["forgetting"].raw == expected["forgetting"].raw


def test_but_not_while_it_loads(adapter, tmp_path, monkeypatch):
    before_call(monkeypatch, HFSource, "load", lambda: tiny.tokenizer().save_pretrained(adapter))
    with pytest.raises(sway.InputError, match="tokenizer.* changed during the run"):
        harness.run(tmp_path, KEPT, adapter=adapter)


def test_other_files_beside_the_weights_may_change(folders, noise, tmp_path, monkeypatch):
    before_call(monkeypatch, HFModel, "run", (folders["base"] / "train.log").touch)
    models = {"base": {"base": folders["base"]}, "ft": {"adapter": noise}}
    assert harness.run(tmp_path, KEPT, models=models)["forgetting"].raw is not None


def test_a_sweep_stops_if_its_base_changed_between_adapters(
    folders, noise, adapter, tmp_path, monkeypatch
):
    models = {"base": {"base": folders["base"]}, "ft": {"adapter": noise}}
    suite = harness.write_suite(tmp_path, KEPT, models=models)
    replace = lambda: (folders["other"] / WEIGHTS).replace(folders["base"] / WEIGHTS)  # noqa: E731
    before_call(monkeypatch, sway.runner.sweep, "_one", replace, number=2)
    result = harness.cli("sweep", suite, noise, adapter, "--out", tmp_path / "out")
    assert (result.exit_code, "changed during the run" in result.stderr) == (2, True)
    assert "\nadapter,incomplete" in (tmp_path / "out" / "sweep.csv").read_text()


def test_a_probes_own_files(tmp_path, monkeypatch, cache):
    stats = shutil.copytree(tiny.ROOT / "suites" / "routing" / "stats", tmp_path / "stats")
    run = next(stats.glob("*.txt"))
    before_call(monkeypatch, RoutingAffinity, "assess", lambda: run.write_text(run.read_text() * 2))
    with pytest.raises(sway.InputError, match=f"{run.name} changed"):
        harness.run(tmp_path, {"kind": "routing_affinity", "stats": stats})
    assert not kept_in(cache)


def test_a_cached_result_never_shows_where_an_adapter_used_to_be(adapter, tmp_path):
    rows = [{"text": text, "label": n % 2} for n, text in enumerate(tiny.TEXTS[:20])]
    head = {"kind": "linear_head", "data": rows, "layer": -1, "c_values": [1], "folds": 2}
    first = harness.run(tmp_path, head, MOVED, adapter=adapter)
    assert str(adapter) in first["linear_head"].model_dump_json()
    moved = adapter.rename(tmp_path / "moved")
    suite = harness.write_suite(tmp_path, head, MOVED, adapter=moved)
    said = harness.cli("run", suite, "--out", tmp_path / "out").stderr
    assert "delta_kl (delta_kl): from the cache" in said
    assert str(adapter) not in (tmp_path / "out" / "report.json").read_text()


def test_a_loaded_base_is_not_mapped_from_its_file(folders):
    """Or `cp`, which first empties the file, would end the process with a bus error."""
    network = harness.open_model(base=folders["base"]).network
    before = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    overwrite(folders["other"] / WEIGHTS, folders["base"] / WEIGHTS)
    assert all(tensor.equal(before[name]) for name, tensor in network.state_dict().items())
