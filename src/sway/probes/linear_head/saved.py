"""The file head.safetensors: a head, and all that is needed to make its features again."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from sway.cache import Cache
from sway.errors import InputError, first_line
from sway.events import Events
from sway.models.identity import content_hash
from sway.probes.linear_head.evidence import Embedding
from sway.results.record import Record
from sway.results.report import ModelProvenance
from sway.stats.arrays import Floats
from sway.suite.models import Models

_WEIGHTS = ("*.safetensors", "*model*.bin", "*config.json")
_OF_THE_MACHINE = {"device", "batch_tokens", "trust_remote_code"}


class Loading(Record):
    """How the suite's own model was run."""

    base: str | None = None
    base_revision: str | None = None
    is_adapter: bool | None = None
    ft_revision: str | None = None
    options: dict[str, Any] = {}
    truncate: bool = False
    weights_hash: str | None = None
    """Of the folder that `embedding.model` names."""

    @classmethod
    def of(cls, models: Models, ran: ModelProvenance, *, truncate: bool) -> Self:
        return cls(
            base=models.base or ran.base,
            base_revision=ran.base_revision,
            is_adapter=models.adapter is not None,
            ft_revision=models.checkpoint_revision,
            options=models.options.model_dump(exclude_defaults=True, exclude=_OF_THE_MACHINE),
            truncate=truncate,
        )


def weights_hash(model: str | None) -> str | None:
    """None for a model on the Hub."""
    local = model is not None and Path(model).is_dir()
    return content_hash(Path(str(model)), Cache(None, Events()), _WEIGHTS) if local else None


@dataclass(frozen=True, kw_only=True)
class SavedHead:
    weight: Floats
    bias: Floats
    classes: list[str]
    c: float
    embedding: Embedding
    guard_class: str | None = None
    guard_threshold: float | None = None
    loading: Loading | None = None

    def save(self, path: Path) -> None:
        from safetensors.numpy import save

        tensors = {n: np.ascontiguousarray(getattr(self, n), "<f4") for n in ("weight", "bias")}
        plain = {n: getattr(self, n) for n in ("classes", "c", "guard_class", "guard_threshold")}
        metadata = {name: json.dumps(value) for name, value in plain.items() if value is not None}
        metadata["embedding"] = self.embedding.model_dump_json()
        if self.loading:
            known = {"weights_hash": weights_hash(self.embedding.model)}
            metadata["loading"] = self.loading.model_copy(update=known).model_dump_json()
        path.write_bytes(save(tensors, metadata=metadata))

    @classmethod
    def load(cls, path: Path) -> Self:
        """From the file, or from the folder that holds it."""
        from safetensors import SafetensorError, safe_open

        path = path / "head.safetensors" if path.is_dir() else path
        try:
            with safe_open(path, "numpy") as file:
                about = {name: json.loads(text) for name, text in (file.metadata() or {}).items()}
                return cls(
                    weight=file.get_tensor("weight").astype(float),
                    bias=file.get_tensor("bias").astype(float),
                    classes=about["classes"],
                    c=about["c"],
                    embedding=Embedding.model_validate(about["embedding"]),
                    guard_class=about.get("guard_class"),
                    guard_threshold=about.get("guard_threshold"),
                    loading=Loading(**about["loading"]) if "loading" in about else None,
                )
        except (OSError, SafetensorError, KeyError, ValueError, TypeError) as error:
            cause = "it does not exist" if not path.exists() else first_line(error)
            raise InputError(
                f"{path}: this is no saved head ({cause}). Name the head.safetensors that "
                "linear_head writes under --out."
            ) from None
