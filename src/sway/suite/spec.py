"""The fields of a suite. Each docstring feeds `--help` and the JSON Schema."""

import os.path
import re
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    Field,
    field_validator,
    model_validator,
)

from sway.errors import quoted
from sway.results.report import Category
from sway.suite.context import AdapterName, LoadContext, PathOrHubId
from sway.suite.engines import GGUF_FIELDS, SERVER_FIELDS, Engine, EngineFields
from sway.suite.hub_path import HubPath
from sway.suite.items.chat import TemplateVariables
from sway.suite.mapping import Name, Spec

SUITE_VERSION = 1

Alpha = Annotated[float, Field(ge=1e-5, le=0.2)]
Share = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0)]
Weights = dict[Literal[Category, "baseline"], Weight]
Dtype = Literal["auto", "saved", "fp32", "bf16", "fp16"]
Quantize = Literal["4bit", "8bit"]


class LoadOptions(Spec):
    """How the one loaded model runs. These may be written under `base`, `ft` or both."""

    dtype: Dtype = "auto"
    """The precision to compute in. `saved` is the checkpoint's own. `auto` is that too, but
    fp32 on a CPU, where it is faster."""
    device: str = "auto"
    """`cpu`, `mps`, `cuda`, `cuda:N`, or `auto`, which spreads a model over the GPUs."""
    quantize: Quantize | None = None
    """Quantise the base with bitsandbytes: `4bit` (NF4, double quantisation) or `8bit`."""
    batch_tokens: int | None = Field(None, ge=1)
    """Tokens in one forward pass: 1,024 on a CPU and 8,192 on a GPU unless set."""
    chat_template: bool = False
    """Send plain text through the chat template too, as a user's turn."""
    chat_template_kwargs: TemplateVariables = Field(default_factory=dict)
    """Variables for the chat template, such as `enable_thinking`. An item's own override them."""
    chat_template_date: str = "2024-07-26"
    """The day, as YYYY-MM-DD, that a chat template takes for today. Set it to that of training."""
    trust_remote_code: bool = False
    """Run the model's own Python code. Also needs `--trust-remote-code` on the command line."""

    @field_validator("chat_template_date", mode="before")
    @classmethod
    def _a_day(cls, day: Any) -> str:
        try:
            return date.fromisoformat(str(day)).isoformat()
        except ValueError:
            raise ValueError(f"{quoted(day)} is no date. Write it as in 2025-03-31.") from None

    @field_validator("device")
    @classmethod
    def _known_device(cls, device: str) -> str:
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
            raise ValueError(f"{quoted(device)} is no device. Use auto, cpu, mps, cuda or cuda:N.")
        return device


class ModelSpec(EngineFields, LoadOptions):
    kind: Literal["hf", "gguf", "openai"] = "hf"
    """Where it runs: in sway with transformers, under llama.cpp, or on a server."""
    base: PathOrHubId | None = None
    """A checkpoint folder or Hub id. Under `ft` with no adapter, a merged or full fine-tune."""
    adapter: AdapterName | None = None
    """A PEFT or MLX adapter's folder or Hub id, or a GGUF LoRA. Only under `ft`."""
    subfolder: Name | None = None
    """The folder within `adapter` that holds it, such as `checkpoint-200`."""
    revision: str | None = None
    """The Hub branch, tag or commit of `adapter` if that is on the Hub, and else of `base`. For a
    server, your name for the weights it serves: results are reused only while that is unchanged."""

    @model_validator(mode="after")
    def _fields_suit_the_kind(self) -> Self:
        written = {name for name in self.model_fields_set if getattr(self, name) is not None}
        if self.subfolder and not self.adapter:
            raise ValueError('"subfolder" is a folder within an "adapter". Add one, or remove it.')
        if self.kind == "hf":
            for name in sorted(written & EngineFields.model_fields.keys()):
                kind = "gguf" if name in GGUF_FIELDS and not self.url else "openai"
                raise ValueError(f'"{name}" is for an engine. Add "kind: {kind}", or remove it.')
            for file in (self.base, self.adapter):
                if file and file.lower().endswith(".gguf"):
                    raise ValueError(
                        f"{file} is a GGUF file. Write {{kind: gguf, path: MODEL.gguf}}, with "
                        '"adapter" for a LoRA; or check it with: sway check ADAPTER --export FILE'
                    )
            return self
        place, own = ("path", GGUF_FIELDS) if self.kind == "gguf" else ("url", SERVER_FIELDS)
        if place not in written:
            raise ValueError(f'"kind: {self.kind}" needs a "{place}". Add it.')
        for name in sorted(written - own - {"kind", "chat_template", "chat_template_kwargs"}):
            raise ValueError(f'"{name}" does nothing for "kind: {self.kind}". Remove it.')
        return self

    @property
    def has_hub_adapter(self) -> bool:
        return self.adapter is not None and not os.path.exists(self.adapter)  # noqa: PTH110

    def with_adapter_in_full(self, base_revision: str | None) -> Self:
        """With `subfolder`, and a `revision` that is not the base's, as parts of its name."""
        if not self.adapter or not self.has_hub_adapter:
            inner = self.adapter and self.subfolder and Path(self.adapter, self.subfolder)
            if inner and not inner.is_dir():
                raise ValueError(f'{inner} does not exist. Correct "subfolder".')
            return self.model_copy(update={"adapter": str(inner)} if inner else {})
        own, named = self.revision not in (None, base_revision), HubPath.parse(self.adapter)
        if (own and named.revision) or (self.subfolder and named.subfolder):
            raise ValueError(f"{self.adapter} already names its revision or subfolder. Keep one.")
        revision = self.revision if own else named.revision
        whole = HubPath(named.repo, revision, (self.subfolder or named.subfolder).strip("/"))
        return self.model_copy(update={"adapter": str(whole), "revision": None})

    @property
    def engine(self) -> Engine | None:
        if self.kind == "hf":
            return None
        return Engine.model_construct(**{name: getattr(self, name) for name in Engine.model_fields})


@dataclass(frozen=True)
class Models:
    """`models.base` and `models.ft`, reduced to one base and what was done to it."""

    options: LoadOptions
    base: str | None = None
    """None if the adapter is to name it."""
    revision: str | None = None
    adapter: str | None = None
    checkpoint: str | None = None
    """A merged or full fine-tune."""
    checkpoint_revision: str | None = None
    base_engine: Engine | None = None
    """Stands in for `base`."""
    ft_engine: Engine | None = None
    """Stands in for `adapter` and `checkpoint`."""

    @property
    def ft(self) -> str | None:
        return self.ft_engine.name if self.ft_engine else self.adapter or self.checkpoint

    @property
    def engines(self) -> list[Engine]:
        return [engine for engine in (self.base_engine, self.ft_engine) if engine]

    @property
    def any(self) -> bool:
        return bool(self.base or self.ft or self.base_engine)


def _same_place(one: str, other: str | None) -> bool:
    return other is not None and os.path.realpath(one) == os.path.realpath(other)


class ModelsSpec(Spec):
    base: ModelSpec | None = None
    """The model before fine-tuning. Optional if the adapter names it."""
    ft: ModelSpec | None = None
    """The fine-tuned model."""

    @model_validator(mode="after")
    def _one_loaded_model(self) -> Self:
        self.resolve()
        return self

    def resolve(self) -> Models:
        base, ft = self.base or ModelSpec(), self.ft or ModelSpec()
        # dlm-sway suites name one adapter on both sides, and mean it to be off for "base".
        if base.adapter and not _same_place(base.adapter, ft.adapter):
            raise ValueError('"base" has an adapter. Put it under "ft", or merge it into the base.')
        chosen: dict[str, Any] = {}
        for name in LoadOptions.model_fields:
            default = getattr(LoadOptions(), name)
            written = [value for spec in (base, ft) if (value := getattr(spec, name)) != default]
            if written and written[0] != written[-1]:
                raise ValueError(
                    f'"base" and "ft" differ in "{name}", and that difference would be measured '
                    "as if it were the fine-tune. Give both the same value."
                )
            if written:
                chosen[name] = written.pop()
        options = LoadOptions(**chosen)
        if base.engine or ft.engine:
            return _with_engines(options, base, ft)
        ft = ft.with_adapter_in_full(base.revision)
        differ = [
            name
            for name in ("base", "revision")
            if len({getattr(base, name), getattr(ft, name)} - {None}) > 1
        ]
        if ft.adapter and differ:
            raise ValueError(
                f'"base" and "ft" differ in "{differ[0]}", but an adapter is compared with the '
                'base that it sits on. Give both the same, or leave it out of "ft".'
            )
        if not ft.adapter and base.base and (differ or ft.revision not in (None, base.revision)):
            return Models(
                options, base.base, base.revision, None, ft.base or base.base, ft.revision
            )
        return Models(options, base.base or ft.base, base.revision or ft.revision, ft.adapter)


def _with_engines(options: LoadOptions, base: ModelSpec, ft: ModelSpec) -> Models:
    before, after = base.engine, ft.engine
    if after is None:
        if ft.adapter or ft.base:
            raise ValueError(
                '"base" is an engine and "ft" is not. Put "ft" on an engine too, or give a '
                'transformers model as "base".'
            )
        return Models(options, base_engine=before)
    if not base.base and (before or after.adapter):
        before = (before or after).model_copy(update={"adapter": None})
    if before and (before.name, before.path) == (after.name, after.path):
        raise ValueError('"base" and "ft" are the same model. Correct one, or leave out "base".')
    return Models(options, base.base, base.base and base.revision, None, None, None, before, after)


class Defaults(Spec):
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds every subset, shuffle, clustering, interval and null."""
    alpha: Alpha = 0.01
    """The accepted chance that a probe passes on noise."""
    top_k: int | None = Field(None, ge=1)
    """The `top_k` of divergence probes that set none."""
    truncate: bool = False
    """The `truncate` of probes that set none."""
    coverage_threshold: Share | None = None
    """`sway gate` also fails when `score.overall` is below this."""
    score_weights: Weights | None = None
    """Category weights for `score.overall`."""
    differential: bool | None = None
    """Accepted from dlm-sway suites. Does nothing."""
    concurrent_probes: int | None = None
    """Accepted from dlm-sway suites. Does nothing."""


class ProbeSpec(Spec):
    """The fields that every entry of `suite` takes."""

    inherits: ClassVar[tuple[str, ...]] = ("alpha",)
    """Fields that take their value from `defaults` when the entry sets none."""
    idle: ClassVar[tuple[str, ...]] = ()
    """Common fields that mean nothing for this kind. They get no flag, and a note if written."""

    name: Name
    """This probe's name in the report. Unique within the suite."""
    kind: str
    """Which probe to run."""
    enabled: bool = True
    """Set to false to leave this entry out of the run."""
    weight: Weight = 1.0
    """This probe's weight within its category, for `score.overall`."""
    alpha: Alpha = 0.01
    """The accepted chance of passing on noise. Defaults to the suite's."""
    assert_z_gte: float = 3.0
    """How many standard deviations above a costly null a pass must lie."""

    @classmethod
    def variants(cls) -> Sequence[type["ProbeSpec"]]:
        """Classes that serve this kind for other shapes of item."""
        return ()

    @classmethod
    def chosen_for(cls, entry: dict[str, Any], context: LoadContext) -> type["ProbeSpec"]:
        """This class, or the one of its `variants` that is to check and run the entry."""
        return cls

    def note_idle(
        self, idle: Iterable[str], written: Container[str], note: Callable[[str], None]
    ) -> None:
        for name in filter(written.__contains__, idle):
            note(f'probe {quoted(self.name)}: "{name}" does nothing here; you can remove it.')


class Envelope(Spec):
    """A sway suite: which models to load, and which probes to run on them."""

    version: int = SUITE_VERSION
    """The suite format."""
    models: ModelsSpec = Field(default_factory=ModelsSpec)
    """Only needed by probes that run a language model."""
    defaults: Defaults = Field(default_factory=Defaults)
    """Settings for the whole suite."""
    suite: list[Any] = Field(min_length=1)
    """The probes."""

    @field_validator("version")
    @classmethod
    def _known_version(cls, version: int) -> int:
        if version != SUITE_VERSION:
            raise ValueError(
                f"this sway reads version {SUITE_VERSION}, not {version}. Correct it or upgrade."
            )
        return version
