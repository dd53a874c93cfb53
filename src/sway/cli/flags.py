"""Flags that several commands take."""

import os.path
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

_CONFIGS = ("adapter_config.json", "config.json")
_WEIGHTS = (".gguf", ".safetensors", ".bin", ".pt", ".npz")

Seed = Annotated[int, typer.Option("--seed", metavar="N", help="Seeds everything random.")]

SuitePath = Annotated[Path, typer.Argument(metavar="SUITE", help="The suite's YAML file.")]
AdapterArgument = Annotated[
    str,
    typer.Argument(
        metavar="ADAPTER", help="A folder, a Hub id, or hf://OWNER/NAME@REVISION/SUBFOLDER."
    ),
]
ModelArgument = Annotated[
    str | None,
    typer.Argument(
        metavar="[MODEL]",
        help="An adapter's folder or Hub id, a server's URL or \"{url: URL, model: NAME}\", or a "
        'file of recorded answers. Unset: the "output" in --data is judged.',
        show_default=False,
    ),
]
Labels = Annotated[
    str | None,
    typer.Option(
        "--labels",
        metavar="A,B,...",
        help="A classifier's classes in order, if it did not save them.",
    ),
]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Neither read nor write the cache.")]
TrustRemoteCode = Annotated[
    bool, typer.Option("--trust-remote-code", help="Let a model run its own Python code.")
]
AllowHost = Annotated[
    list[str] | None,
    typer.Option(
        "--allow-host",
        metavar="NAME",
        help="Let items and a key go to a server on this host. May be repeated.",
    ),
]
AllowCode = Annotated[
    bool,
    typer.Option(
        "--allow-code",
        help="Let a suite run its match function, and a model's code in a sandbox.",
    ),
]
Sample = Annotated[
    int | None,
    typer.Option(
        "--sample",
        metavar="N",
        min=1,
        help="Use a seeded sample of N items from each file or list. A group is drawn whole.",
    ),
]
DATA_HELP = (
    "Held-out items like the training data: a .txt with one on each line, or a .jsonl, .csv, "
    ".xlsx, .parquet or data set with text, prompt and completion, messages, or prompt, chosen "
    "and rejected; for a classifier, text and label; for an encoder, anchor and positive. "
    "Name a split or a sheet as F:NAME."
)
Gate = Annotated[
    bool, typer.Option("--gate", help="Exit 1 unless every probe passes, as `sway gate` does.")
]
Train = Annotated[
    str | None,
    typer.Option(
        "--train",
        metavar="F",
        help="What it was trained on. Copies of it in --data are left out, and a fail "
        "names the rows that may have taught it.",
    ),
]
SinglePurpose = Annotated[
    bool,
    typer.Option(
        "--single-purpose",
        help="The model is meant to do one thing, so do not ask what else it can still do.",
    ),
]
Base = Annotated[
    str | None,
    typer.Option(
        "--base",
        metavar="B",
        help="The base model, if not the one the adapter names. Or a baseline to compare with: an "
        "earlier adapter's folder, a server, or a file of recorded answers.",
    ),
]
JudgeFlag = Annotated[
    str | None,
    typer.Option(
        "--judge",
        metavar="X",
        help="Have this language model judge the answers: a folder or Hub id, a .gguf model, a "
        'server\'s URL, or "{url: URL, model: NAME}".',
    ),
]
AdapterFlag = Annotated[
    str | None, typer.Option("--adapter", metavar="A", help="The adapter: a folder or a Hub id.")
]


@dataclass(frozen=True)
class RunFlags:
    """For every command that runs probes and reports on them."""

    json: Annotated[
        Path | None, typer.Option("--json", metavar="F", help="Write the report as JSON.")
    ] = None
    markdown: Annotated[
        Path | None,
        typer.Option("--markdown", metavar="F", help="Write the report for a pull request."),
    ] = None
    junit: Annotated[
        Path | None, typer.Option("--junit", metavar="F", help="Write the report as JUnit XML.")
    ] = None
    html: Annotated[
        Path | None,
        typer.Option("--html", metavar="F", help="Write the report as one page, with pictures."),
    ] = None
    out: Annotated[
        Path | None,
        typer.Option("--out", metavar="DIR", help="Write every report format, and artifacts."),
    ] = None
    no_cache: NoCache = False
    trust_remote_code: TrustRemoteCode = False
    allow_host: AllowHost = None
    allow_code: AllowCode = False
    debug: bool = False


@dataclass(frozen=True)
class SuiteFlags:
    """For the commands that run a suite file."""

    suite: SuitePath
    adapter: AdapterFlag = None
    latest: Annotated[
        bool, typer.Option("--latest", help="Use the newest complete checkpoint-N.")
    ] = False
    only: Annotated[
        list[str] | None,
        typer.Option("--only", metavar="NAME", help="Run only this probe. May be repeated."),
    ] = None
    weights: Annotated[
        str | None,
        typer.Option("--weights", metavar="CATEGORY=N,...", help="Category weights for the score."),
    ] = None
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the suite and list its probes; run nothing.")
    ] = False
    sample: Sample = None


@dataclass(frozen=True)
class ModelFlags:
    """For the commands that name a model without a suite."""

    base: Base = None
    dtype: Annotated[
        str | None, typer.Option("--dtype", metavar="D", help="auto, fp32, bf16 or fp16.")
    ] = None
    device: Annotated[
        str | None, typer.Option("--device", metavar="D", help="auto, cpu, mps, cuda or cuda:N.")
    ] = None
    quantize: Annotated[
        str | None, typer.Option("--quantize", metavar="Q", help="Quantise the base: 4bit or 8bit.")
    ] = None
    chat_template: Annotated[
        bool, typer.Option("--chat-template", help="Send plain text through the chat template.")
    ] = False

    def as_models(self, adapter: str | None, *, trust_remote_code: bool = False) -> dict[str, Any]:
        """The `models` mapping of a suite that says the same."""
        ft = {
            "adapter": adapter,
            "dtype": self.dtype,
            "device": self.device,
            "quantize": self.quantize,
            "chat_template": self.chat_template or None,
            "trust_remote_code": trust_remote_code or None,
        }
        models = {}
        if self.base is not None:
            baseline = _baseline(self.base)
            models["base"] = baseline if adapter or "kind" in baseline else {"base": self.base}
        return {**models, "ft": {key: value for key, value in ft.items() if value is not None}}

    def with_fine_tune(
        self, name: str | None, data: str | None, *, trust_remote_code: bool = False
    ) -> dict[str, Any]:
        """The same for a fine-tune of any kind. With no `name`, its answers are in `data`."""
        from sway.suite.context import adapter_argument

        elsewhere = None if name is None else _elsewhere(name, "the model")
        if name is not None and (elsewhere is None or (data is None and name.endswith(".json"))):
            return self.as_models(adapter_argument(name), trust_remote_code=trust_remote_code)
        options = self.as_models(None, trust_remote_code=trust_remote_code)["ft"]
        base = {} if self.base is None else _baseline(self.base)
        if elsewhere is None and (base.get("kind") == "recorded" or "adapter" in base):
            elsewhere = {"kind": "recorded", "path": data}  # a baseline needs a named fine-tune
        ft = elsewhere or {}
        # The options go to a model that can use them: one that sway loads, or else a server.
        min(ft, base, key=_distance).update(options)
        return {side: own for side, own in (("base", base), ("ft", ft)) if own}


def judge_entry(name: str, *, trust_remote_code: bool) -> dict[str, Any]:
    """The `models.judge` of a suite that says the same."""
    from sway.errors import InputError
    from sway.suite.context import LoadContext
    from sway.suite.naming import as_model

    try:
        judge: dict[str, Any] = as_model(name, LoadContext())
    except ValueError as error:
        raise InputError(f"--judge: {error}") from None
    if trust_remote_code and judge.get("kind", "hf") == "hf":
        return {**judge, "trust_remote_code": True}
    return judge


def _distance(model: dict[str, Any]) -> tuple[bool, bool, bool]:
    return not model, model.get("kind") == "recorded", "kind" in model


def _elsewhere(name: str, flag: str) -> dict[str, Any] | None:
    """A server, or a file of answers."""
    from sway.errors import InputError
    from sway.suite.context import LoadContext
    from sway.suite.naming import as_model

    if os.path.isfile(name):  # noqa: PTH113 - any name
        is_a_model = name.lower().endswith((*_WEIGHTS, *_CONFIGS))
        return None if is_a_model else {"kind": "recorded", "path": name}
    if not name.lstrip().lower().startswith(("{", "http:", "https:", "localhost:", "127.0.0.1:")):
        return None
    try:
        return dict(as_model(name, LoadContext()))
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None


def _baseline(name: str) -> dict[str, Any]:
    """A folder or a Hub id is the base, unless it holds only an adapter."""
    if elsewhere := _elsewhere(name, "--base"):
        return elsewhere
    adapter, whole = (os.path.exists(f"{name}/{file}") for file in _CONFIGS)  # noqa: PTH110
    return {"adapter": name} if adapter and not whole else {"base": name}
