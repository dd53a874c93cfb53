"""A suite's `models`: the fine-tune, and what it is compared with."""

import os.path
import re
from dataclasses import KW_ONLY, dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    Field,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from sway.errors import quoted
from sway.suite.context import AdapterName, LoadContext, PathOrHubId
from sway.suite.engines import GGUF_FIELDS, SERVER_FIELDS, Engine, EngineFields
from sway.suite.hub_path import HubPath
from sway.suite.items.chat import TemplateVariables
from sway.suite.items.recording import Recording
from sway.suite.items.selection import Selection
from sway.suite.items.source import ItemSource
from sway.suite.mapping import Name, Spec
from sway.suite.naming import as_model
from sway.suite.problems import located

Dtype = Literal["auto", "saved", "fp32", "bf16", "fp16"]
Quantize = Literal["4bit", "8bit"]

_TEMPLATE_FIELDS = {"chat_template", "chat_template_kwargs"}
_KINDS = {
    "gguf": ("path", GGUF_FIELDS | _TEMPLATE_FIELDS),
    "openai": ("url", SERVER_FIELDS | _TEMPLATE_FIELDS),
    "recorded": ("path", frozenset({"path", "columns", "where"})),
}
"""The field that says where each kind is, and all that it takes."""


class LoadOptions(Spec):
    """How the models run. These may be written under `base`, `ft` or both; `judge` has its own."""

    dtype: Dtype = "auto"
    """The precision to compute in. `saved` is the checkpoint's own. `auto` is that too, but
    fp32 on a CPU, where it is faster."""
    device: str = "auto"
    """`cpu`, `mps`, `cuda`, `cuda:N`, or `auto`, which spreads a model over the GPUs."""
    quantize: Quantize | None = None
    """Quantise the base with bitsandbytes: `4bit` (NF4, double quantisation) or `8bit`."""
    batch_tokens: int | None = Field(None, ge=1)
    """Tokens in one pass. Unset: 1,024 on a CPU, and on CUDA 2,048 to 32,768 by free memory."""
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
    kind: Literal["hf", "gguf", "openai", "recorded"] = "hf"
    """Where it runs: in sway with transformers, under llama.cpp, or on a server. `recorded` is a
    file of its answers."""
    base: PathOrHubId | None = None
    """A checkpoint folder or Hub id. Under `ft` with no adapter, a merged or full fine-tune."""
    adapter: AdapterName | None = None
    """A PEFT or MLX adapter's folder or Hub id, or a GGUF LoRA. Under `base`, it makes that
    fine-tune the baseline."""
    subfolder: Name | None = None
    """The folder within `adapter` that holds it, such as `checkpoint-200`."""
    revision: str | None = None
    """The Hub branch, tag or commit of `adapter` if that is on the Hub, and else of `base`. For a
    server, your name for the weights it serves: results are reused only while that is unchanged."""
    columns: dict[str, str] | None = None
    """For recorded answers: the column that holds each field, as in `{output: reply}`."""
    where: Selection | None = None
    """For recorded answers: keep only the rows with these values, as in `{model: v1}`."""
    _recording: Recording | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _fields_suit_the_kind(self, info: ValidationInfo) -> Self:
        written = {name for name in self.model_fields_set if getattr(self, name) is not None}
        if self.subfolder and not self.adapter:
            raise ValueError('"subfolder" is a folder within an "adapter". Add one, or remove it.')
        if self.kind == "hf":
            self._check_is_no_engine(written)
            return self
        place, own = _KINDS[self.kind]
        if place not in written:
            raise ValueError(f'"kind: {self.kind}" needs a "{place}". Add it.')
        if idle := sorted(written - own - {"kind"}):
            raise ValueError(f'"{idle[0]}" does nothing for "kind: {self.kind}". Remove it.')
        if self.kind == "recorded" and self.path:
            with located():
                source = ItemSource(path=self.path, columns=self.columns, where=self.where)
                self._recording = Recording.read(source, LoadContext.of(info))
        return self

    def _check_is_no_engine(self, written: set[str]) -> None:
        if names := sorted(written & {"columns", "where"}):
            raise ValueError(f'"{names[0]}" is for answers in a file. Add "kind: recorded".')
        if self.path and not self.path.lower().endswith(".gguf"):
            raise ValueError('"path" is for a file. Add "kind: gguf" or "kind: recorded".')
        if names := sorted(written & EngineFields.model_fields.keys()):
            kind = "gguf" if names[0] in GGUF_FIELDS and not self.url else "openai"
            raise ValueError(f'"{names[0]}" is for an engine. Add "kind: {kind}", or remove it.')
        for file in (self.base, self.adapter):
            if file and file.lower().endswith(".gguf"):
                raise ValueError(
                    f"{file} is a GGUF file. Write {{kind: gguf, path: MODEL.gguf}}, with "
                    '"adapter" for a LoRA; or check it with: sway check ADAPTER --export FILE'
                )

    @property
    def names_a_model(self) -> bool:
        return bool(self.base or self.adapter or self.path or self.url)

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
        return Engine.of(self) if self.kind in ("gguf", "openai") else None


@dataclass(frozen=True)
class Models:
    """`models.base` and `models.ft`, reduced to one base and what was done to it."""

    options: LoadOptions
    _: KW_ONLY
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
    """Stands in for `adapter` and `checkpoint`, as does `recording`."""
    recording: Recording | None = None
    baseline: "Models | None" = None
    """What the fine-tune is compared with, if that is not the base that it sits on."""
    judge: "Models | None" = None
    """The model that `match: judge` asks. It has loading options of its own."""

    @property
    def ft(self) -> str | None:
        elsewhere = self.ft_engine or self.recording
        if elsewhere:
            return elsewhere.name
        whole = self.base if self.baseline else None  # which is loaded by itself
        return self.adapter or self.checkpoint or whole

    @property
    def name(self) -> str | None:
        return self.ft or (self.base_engine.name if self.base_engine else self.base)

    @property
    def engines(self) -> list[Engine]:
        """Its own, and not the baseline's."""
        return [engine for engine in (self.base_engine, self.ft_engine) if engine]

    @property
    def any(self) -> bool:
        return self.name is not None

    @property
    def both(self) -> list["Models"]:
        return [self, self.baseline] if self.baseline else [self]


class ModelsSpec(Spec):
    base: ModelSpec | None = None
    """What the fine-tune is compared with: the model before fine-tuning, or any other. Optional if
    the adapter names it."""
    ft: ModelSpec | None = None
    """The fine-tuned model."""
    judge: ModelSpec | None = None
    """The language model that `match: judge` and `win_rate` ask, with loading options of its own.
    For `win_rate` it may be a reward model. A folder, a Hub id, a .gguf file or a server's URL may
    stand alone."""

    @field_validator("judge", mode="before", json_schema_input_type=ModelSpec | str | None)
    @classmethod
    def _in_one_word(cls, given: Any, info: ValidationInfo) -> Any:
        return as_model(given, LoadContext.of(info))

    @field_validator("judge")
    @classmethod
    def _can_be_asked(cls, judge: ModelSpec | None) -> ModelSpec | None:
        if judge and judge.kind == "recorded":
            raise ValueError("recorded answers cannot be asked anything. Name a model to run.")
        if judge and not judge.names_a_model:
            raise ValueError('it names no model. Add a "base" or an "adapter".')
        return judge

    @model_validator(mode="after")
    def _can_be_compared(self) -> Self:
        self.resolve()
        return self

    def resolve(self) -> Models:
        compared = self._compared()
        if self.judge is None:
            return compared
        own = {name: getattr(self.judge, name) for name in LoadOptions.model_fields}
        if "device" not in self.judge.model_fields_set:
            own["device"] = compared.options.device
        return replace(compared, judge=_alone(LoadOptions(**own), self.judge))

    def _compared(self) -> Models:
        base, ft = self.base or ModelSpec(), self.ft or ModelSpec()
        options = _shared_options(base, ft)
        if not ft.names_a_model and (base.adapter or base.kind == "recorded"):
            raise ValueError(
                '"base" is a baseline, and there is no "ft" to set against it. Add one.'
            )
        if ft.engine and (base.engine or not base.names_a_model):
            return _on_engines(options, base.engine, ft.engine)
        if base.engine and not ft.names_a_model:
            return Models(options, base_engine=base.engine)
        if base.kind == ft.kind == "hf" and not base.adapter:
            return _on_one_base(options, base, ft)
        if base.kind == ft.kind == "hf" and ft.adapter and not ft.base:  # two adapters on one base
            ft = ft.model_copy(update={"base": base.base})
        baseline = _alone(options, base) if base.names_a_model else None
        own = Models(options, ft_engine=ft.engine) if ft.engine else _alone(options, ft)
        return replace(own, baseline=baseline)


def _shared_options(base: ModelSpec, ft: ModelSpec) -> LoadOptions:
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
    return LoadOptions(**chosen)


def _alone(options: LoadOptions, spec: ModelSpec) -> Models:
    if spec.kind != "hf":
        return Models(options, base_engine=spec.engine, recording=spec._recording)
    spec = spec.with_adapter_in_full(None)
    return Models(options, base=spec.base, revision=spec.revision, adapter=spec.adapter)


def _on_one_base(options: LoadOptions, base: ModelSpec, ft: ModelSpec) -> Models:
    ft = ft.with_adapter_in_full(base.revision)
    differ = [
        name
        for name in ("base", "revision")
        if len({getattr(base, name), getattr(ft, name)} - {None}) > 1
    ]
    if ft.adapter and differ:  # the adapter sits on another model than the baseline
        if "base" not in differ:
            raise ValueError(
                '"base" and "ft" differ in "revision", but an adapter is compared with the base '
                'that it sits on. Give both the same, or leave it out of "ft".'
            )
        return replace(_alone(options, ft), baseline=_alone(options, base))
    if not ft.adapter and base.base and (differ or ft.revision not in (None, base.revision)):
        return Models(
            options,
            base=base.base,
            revision=base.revision,
            checkpoint=ft.base or base.base,
            checkpoint_revision=ft.revision,
        )
    revision = base.revision or ft.revision
    return Models(options, base=base.base or ft.base, revision=revision, adapter=ft.adapter)


def _on_engines(options: LoadOptions, base: Engine | None, ft: Engine) -> Models:
    if base is None and ft.adapter:
        base = ft.model_copy(update={"adapter": None})
    if base and (base.name, base.path) == (ft.name, ft.path):
        raise ValueError('"base" and "ft" are the same model. Correct one, or leave out "base".')
    return Models(options, base_engine=base, ft_engine=ft)
