import json
import os
import shutil
from types import SimpleNamespace

import pytest
import torch
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from sway import InputError
from sway.models.devices import choose_device

from helpers import chatty, exports, harness, tasks, tiny

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        choices=["auto", "cpu", "cuda", "mps"],
        default="auto",
        help="where models under test run; if torch does not see it, no test runs",
    )


def pytest_configure(config):
    wanted = config.getoption("--device")
    try:
        harness.DEVICE = choose_device(wanted)
    except InputError:
        raise pytest.UsageError(
            f"--device is {wanted}, but torch {torch.__version__} sees no such device. Check the "
            "driver, and that this torch was built for it."
        ) from None
    # cuDNN would round fp32 convolutions to ten bits, and the references are exact.
    torch.backends.cudnn.allow_tf32 = False


def pytest_report_header():
    return f"models run on: {harness.DEVICE}"


def pytest_runtest_setup(item):
    if item.get_closest_marker("llama") and not shutil.which("llama-server"):
        pytest.skip("llama-server is not on the PATH; `make test-slow` installs it")
    if item.get_closest_marker("ollama") and not shutil.which("ollama"):
        pytest.skip("ollama is not on the PATH; `make test-slow` installs it")
    if item.get_closest_marker("sandbox") and not (shutil.which("bwrap") or os.environ.get("CI")):
        pytest.skip("bubblewrap is not installed")


@pytest.fixture(scope="session", autouse=True)
def _keep_out_of_the_users_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SWAY_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _same_examples_in_every_run():
    """Hypothesis also draws the literals of whichever modules a worker has imported so far."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(providers, "_get_local_constants", lambda: providers._local_constants)
        yield


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """Each test starts with an empty cache of its own."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("SWAY_CACHE_DIR", str(folder))
    return folder


@pytest.fixture(scope="session")
def device():
    """Where `harness.open_model` puts a model. References stay on the CPU unless moved here."""
    return harness.DEVICE


@pytest.fixture
def short_prefixes_pay(monkeypatch):
    """On CUDA too, tiny items' common start is then worth a pass of its own."""
    from sway.models.hf.packing import MIN_PREFIX_SAVING

    monkeypatch.setattr("sway.models.hf.causal.model.MIN_PREFIX_SAVING_ON_CUDA", MIN_PREFIX_SAVING)


@pytest.fixture(scope="session")
def base_of(tmp_path_factory):
    """`base_of("gpt2", n_positions=8)`: a tiny base's folder, made once."""
    made = {}

    def get(family="llama", **settings):
        key = json.dumps([family, settings], sort_keys=True)
        if key not in made:
            made[key] = tiny.save_base(tmp_path_factory.mktemp(family), family, **settings)
        return made[key]

    return get


@pytest.fixture(scope="session")
def base(base_of):
    return base_of("llama")


@pytest.fixture(scope="session")
def noise(base, tmp_path_factory):
    """The negative control: a LoRA of Gaussian noise."""
    folder = tmp_path_factory.mktemp("noise")
    tiny.save_noise(folder, base)
    return folder


@pytest.fixture(scope="session")
def literate(tmp_path_factory):
    """A tiny base that was trained on everything but cooking."""
    return tiny.pretrain(tmp_path_factory.mktemp("literate"), tiny.OTHER)


@pytest.fixture(scope="session")
def trained(literate, tmp_path_factory):
    """The positive control: a LoRA really trained on cooking."""
    return tiny.train(tmp_path_factory.mktemp("trained"), literate, tiny.COOKING)


@pytest.fixture
def adapter(noise, tmp_path):
    """A copy of the noise adapter, to damage."""
    return shutil.copytree(noise, tmp_path / "adapter")


@pytest.fixture(scope="session")
def chat_base(tmp_path_factory):
    """A tiny base that chats, and stops."""
    return chatty.save_base(tmp_path_factory.mktemp("chat_base"))


@pytest.fixture(scope="session")
def chat_adapter(chat_base, tmp_path_factory):
    """`chat_adapter(keep=True)`: a LoRA really trained to answer in JSON, made once."""
    made = {}

    def get(**how):
        if (key := repr(how)) not in made:
            made[key] = chatty.train(tmp_path_factory.mktemp("chat_adapter"), chat_base, **how)
        return made[key]

    return get


@pytest.fixture(scope="session")
def shipped(chat_base, chat_adapter, tmp_path_factory):
    """The sound chat adapter: merged, and with its base as GGUF files."""
    folder, adapter = tmp_path_factory.mktemp("shipped"), chat_adapter()
    merged = exports.merge(folder / "merged", chat_base, adapter)
    return SimpleNamespace(
        adapter=adapter,
        merged=merged,
        gguf=exports.to_gguf(folder / "merged.gguf", merged),
        base_gguf=exports.to_gguf(folder / "base.gguf", chat_base),
        lora_gguf=exports.lora_to_gguf(folder / 'a "lora", v1.gguf', chat_base, adapter),
    )


@pytest.fixture(scope="session")
def task_base(tmp_path_factory):
    """`task_base("bert")`: a tiny encoder's or encoder-decoder's folder, made once."""
    made = {}

    def get(family):
        if family not in made:
            made[family] = tasks.save_base(tmp_path_factory.mktemp(family), family)
        return made[family]

    return get


@pytest.fixture(scope="session")
def tuned_for(task_base, tmp_path_factory):
    """`tuned_for("classification", noise=0.1)`: a fine-tune really trained for a task, made once."""
    made, rows = {}, 1500
    recipes = {
        "classification": (tasks.train_classifier, "bert", tasks.labelled(rows, 0), tasks.CLASSES),
        "regression": (tasks.train_classifier, "bert", tasks.scored(rows, 0), None),
        "seq2seq": (tasks.train_seq2seq, "bart", tasks.answered(rows, 0)),
        "embedding": (tasks.train_encoder, "bert", tasks.paired(rows, 0)),
    }

    def get(task, **how):
        if (key := repr((task, how))) not in made:
            train, family, *data = recipes[task]
            folder = tmp_path_factory.mktemp(task)
            made[key] = train(folder, task_base(family), *data, **{"steps": 200, **how})
        return made[key]

    return get
