"""Whole results in the cache, so that an unchanged probe needs no model at all."""

import json
import os.path
import sys
from dataclasses import dataclass, field
from functools import cache as once
from pathlib import Path
from typing import Any

import numpy as np

from sway.backends.devices import device_type
from sway.backends.environment import library_versions
from sway.backends.identity import content_hash
from sway.backends.lm.adapter.files import ADAPTER_FILES
from sway.backends.lm.sources import Checkpoint, Sources
from sway.cache import Cache, key_of
from sway.errors import InputError
from sway.events import Events
from sway.probes.base import Probe
from sway.probes.null_adapter import NullAdapter
from sway.report.model import ModelProvenance, ProbeResult
from sway.report.record import Record
from sway.runner.lab import Workbench
from sway.runner.results import Artifacts
from sway.suite.items import Items
from sway.suite.spec import LoadOptions

_CHECKPOINT_FILES = (
    "*config*.json", "*.safetensors*", "pytorch_model*", "*token*", "vocab*", "merges.txt",
    "*.model", "*.jinja", "*/*.jinja", "*.py",
)  # fmt: skip


class Outcome(Record):
    """A probe's result, and all else that it contributes to a report."""

    result: ProbeResult
    notes: list[str] = []
    model: ModelProvenance | None = None
    has_chats: bool = False
    encoders: dict[str, str] = {}
    """The sentence encoders that it turned out to need, each with its identity."""


@dataclass(frozen=True)
class ModelIdentity:
    base: str | None = None
    ft: str | None = None
    key: str | None = None


@once
def _own_code() -> str:
    """sway's own version, exact even between releases."""
    return content_hash(Path(__file__).parents[1], Cache(None, Events()), ["**/*.py"])


def identify(sources: Sources, options: LoadOptions, cache: Cache) -> ModelIdentity:
    def of(checkpoint: Checkpoint) -> str:
        return checkpoint.commit or content_hash(Path(checkpoint.name), cache, _CHECKPOINT_FILES)

    if not cache.enabled:
        return ModelIdentity(
            sources.base.commit, sources.adapter.digest if sources.adapter else None
        )
    base, ft, tokenizer = of(sources.base), of(sources.tuned) if sources.tuned else None, None
    if adapter := sources.adapter:
        beside = [pattern for pattern in ADAPTER_FILES if pattern != "adapter*"]
        ft, tokenizer = adapter.digest, content_hash(adapter.folder, cache, beside)
    how = options.model_dump() | {"device": device_type(options.device, cache)}
    return ModelIdentity(
        base, ft, key_of(base, ft, tokenizer, how, library_versions(), _own_code())
    )


@dataclass
class SavedResults:
    lab: Workbench
    settings: NullAdapter
    model: ModelIdentity
    _keys: dict[str, str] = field(default_factory=dict)

    def get(self, probe: Probe) -> tuple[Outcome, Artifacts] | None:
        arrays = (
            self.lab.cache.get_arrays("results", self._key(probe)) if self._kept(probe) else None
        )
        if arrays is None:
            return None
        outcome = Outcome.model_validate_json(arrays["outcome"].tobytes())
        try:
            if any(
                self.lab.encoder(name).identity != was for name, was in outcome.encoders.items()
            ):
                return None
        except InputError:
            return None
        names = json.loads(arrays["names"].tobytes())
        return outcome, {name: arrays[str(index)].tobytes() for index, name in enumerate(names)}

    def put(self, probe: Probe, outcome: Outcome, artifacts: Artifacts) -> None:
        if self._kept(probe) and outcome.result.verdict != "error":
            parts = {str(index): content for index, content in enumerate(artifacts.values())}
            parts["names"] = json.dumps(list(artifacts)).encode()
            parts["outcome"] = outcome.model_dump_json().encode()
            arrays = {name: np.frombuffer(content, np.uint8) for name, content in parts.items()}
            self.lab.cache.put_arrays("results", self._key(probe), arrays)

    def _kept(self, probe: Probe) -> bool:
        return self.lab.cache.enabled and (self.settings.cache or probe.needs != "fine_tune")

    def _key(self, probe: Probe) -> str:
        """Worked out once, before the probe runs, in case a file changes while it does."""
        if probe.name not in self._keys:
            nulls = self.settings.model_dump(exclude={"name", "alpha", "weight"})
            source = getattr(sys.modules.get(type(probe).__module__), "__file__", None)
            self._keys[probe.name] = key_of(
                probe.name,
                self._by_content(probe.model_dump(mode="json", exclude={"name", "enabled"})),
                sorted(probe.model_fields_set - {"enabled"}),
                [repr(value.meta) for _, value in probe if isinstance(value, Items)],
                (probe.version, self._by_content(source), _own_code(), library_versions()),
                self.lab.seed,
                self.model.key if probe.needs != "nothing" else None,
                nulls if probe.needs == "fine_tune" else None,
            )
        return self._keys[probe.name]

    def _by_content(self, value: Any) -> Any:
        """The value, with each file or folder that it names replaced by a hash."""
        if isinstance(value, dict):
            return [(key, self._by_content(inner)) for key, inner in value.items()]
        if isinstance(value, list):
            return [self._by_content(inner) for inner in value]
        if not isinstance(value, str):
            return value
        is_folder = os.path.isabs(value) and os.path.isdir(value) and value.strip("/")  # noqa: PTH112, PTH117
        if is_folder or os.path.isfile(value):  # noqa: PTH113 - these are false for impossible names
            return content_hash(Path(value), self.lab.cache)
        return value
