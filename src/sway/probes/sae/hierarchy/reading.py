"""Latents as a person can read them: their labels, and the contexts where each is strongest."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import Field

from sway.probes.sae.hierarchy.evidence import Context, Latent
from sway.results.text import excerpt
from sway.stats.arrays import Ints
from sway.suite.items.readers.base import Record
from sway.suite.items.rows import Row, Text

if TYPE_CHECKING:
    from sway.probes.sae.hierarchy.record import FiringRecord

CONTEXTS = 5
_BEFORE, _AFTER = 8, 3


class LatentLabel(Row):
    """What one latent stands for."""

    can_be_sampled: ClassVar[bool] = False
    aliases: ClassVar[dict[str, str]] = {
        **dict.fromkeys(("index", "feature", "feature_id", "latent_id", "id"), "latent"),
        **dict.fromkeys(("description", "explanation", "name"), "label"),
    }

    latent: int = Field(ge=0)
    """Its index in the whole dictionary."""
    label: Text | None = None
    """Its name."""

    @classmethod
    def from_mapping(cls, document: dict[str, Any], source: str) -> Iterable[Record] | None:
        if not all(str(key).strip().isdigit() for key in document):
            return None
        return [
            (
                f"{source}, key {key}",
                (dict(said) if isinstance(said, dict) else {"label": said}) | {"latent": key},
            )
            for key, said in document.items()
        ]


@dataclass(frozen=True)
class Reader:
    record: "FiringRecord"
    token_ids: Ints
    doc_ids: Ints | None
    decode: Callable[[Sequence[int]], str]
    labels: Mapping[int, str]

    def latent(self, index: int) -> Latent:
        contexts: dict[bytes, Context] = {}
        tokens, values = self.record.block_of(index).strongest(index, 8 * CONTEXTS)
        for token, value in zip(tokens.tolist(), values.tolist(), strict=True):
            near = np.arange(max(token - _BEFORE, 0), min(token + _AFTER + 1, len(self.token_ids)))
            if self.doc_ids is not None:
                near = near[self.doc_ids[near] == self.doc_ids[token]]
            ids = self.token_ids[near]
            if len(contexts) < CONTEXTS and (key := ids[near <= token].tobytes()) not in contexts:
                # A tokenizer may drop the space before a piece that it decodes alone.
                before, upto, whole = (
                    self.decode(ids[near < end].tolist())
                    for end in (token, token + 1, near[-1] + 1)
                )
                parts = {
                    "before": before,
                    "token": upto[len(before) :],
                    "after": whole[len(upto) :],
                }
                contexts[key] = Context(activation=value, **parts)
        count, label = int(self.record.totals.count[index]), self.labels.get(index)
        return Latent(latent=index, label=label, count=count, contexts=list(contexts.values()))

    def write_all(self, path: Path) -> None:
        with path.open("w", encoding="utf-8") as file:
            for index in np.flatnonzero(self.record.totals.count).tolist():
                file.write(json.dumps(self.latent(index).model_dump()) + "\n")


def as_ids(ids: Sequence[int]) -> str:
    """Where there is no tokenizer."""
    return "".join(f" #{token}" for token in ids)


def name(latent: Latent, width: int = 30) -> str:
    """Its index, and its label or else the tokens on which it is strongest."""
    tokens = Counter(context.token.strip() for context in latent.contexts)
    said = latent.label or " ".join(f"⟦{token}⟧" for token, _ in tokens.most_common(2))
    return f"{latent.latent} {excerpt(said, width)}".strip()


def quotations(latent: Latent, most: int = 3) -> list[str]:
    return [f"…{c.before}⟦{c.token}⟧{c.after}…" for c in latent.contexts[:most]]
