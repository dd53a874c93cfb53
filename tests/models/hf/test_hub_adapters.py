"""An adapter's own revision and subfolder, through the Hub library's cache."""

import pytest
from huggingface_hub import constants

from sway import InputError
from sway.models.hf import files
from sway.models.hf.adapter.files import open_adapter
from sway.models.hub import NoSuchRevision

from helpers import harness, tiny

REPO = "someone/lora"
MOVED = {"kind": "delta_kl", "prompts": tiny.TEXTS[:4], "assert_mean_lte": 1}


@pytest.fixture
def digests(base, tmp_path, monkeypatch):
    """Of a different adapter at each (revision, subfolder) of a cached repository."""
    repo, found = tmp_path / "hub" / "models--someone--lora", {}
    (repo / "refs").mkdir(parents=True)
    for digit, revision in enumerate(("main", "v1")):
        (repo / "refs" / revision).write_text(commit := str(digit) * 40)
        for subfolder in ("", "checkpoint-200"):
            folder = repo / "snapshots" / commit / subfolder
            tiny.save_noise(folder, base, seed=len(found))
            found[revision, subfolder] = open_adapter(str(folder)).digest
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return found


@pytest.mark.parametrize(
    ("ft", "where"),
    [
        ({"adapter": REPO}, ("main", "")),
        ({"adapter": REPO, "revision": "v1"}, ("v1", "")),
        ({"adapter": REPO, "subfolder": "checkpoint-200"}, ("main", "checkpoint-200")),
        ({"adapter": REPO, "revision": "v1", "subfolder": "checkpoint-200"}, ("v1", "checkpoint-200")),
        ({"adapter": f"hf://{REPO}@v1/checkpoint-200"}, ("v1", "checkpoint-200")),
    ],
)  # fmt: skip
def test_the_named_adapter_is_the_one_scored(digests, tmp_path, ft, where):
    report = harness.run(tmp_path, MOVED, models={"ft": ft})
    assert (report.provenance.adapter_hash, report.notes) == (digests[where], [])


def test_a_missing_subfolder_is_named(digests, tmp_path):
    with pytest.raises(InputError, match="checkpoint-9: there is no adapter there"):
        harness.run(tmp_path, MOVED, models={"ft": {"adapter": REPO, "subfolder": "checkpoint-9"}})


def test_a_revision_that_only_the_base_has_is_still_the_bases(digests, tmp_path, monkeypatch):
    def only_main(name):
        if "@" in name:
            raise NoSuchRevision("no")
        return open_adapter(name)

    monkeypatch.setattr(files, "open_adapter", only_main)
    monkeypatch.setattr(files, "hub_commit", lambda *_: None)
    report = harness.run(tmp_path, MOVED, models={"ft": {"adapter": REPO, "revision": "step3"}})
    assert report.provenance.adapter_hash == digests["main", ""]
    assert 'has no revision "step3", but its base has' in report.notes[0]


def test_a_revision_that_nothing_can_take_gets_a_note(noise, tmp_path):
    report = harness.run(tmp_path, MOVED, models={"ft": {"adapter": noise, "revision": "v1"}})
    assert '"revision" does nothing' in report.notes[0]
