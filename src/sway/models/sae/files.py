"""An SAE as its files describe it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

Layout = Literal["saelens", "sparsify", "dictionary_learning", "gemma_scope", "state_dict"]


@dataclass(frozen=True, kw_only=True)
class SaeFiles:
    layout: Layout
    weights: Path
    config: dict[str, Any] = field(default_factory=dict)
    size: int
    hook: str | None = None
    blocks: list[int] | None = None
    """Cumulative widths."""
    centred: bool = False
    """Whether it was trained on TransformerLens's zero-centred residual stream."""
    prepend_bos: bool = False
    transcoder: bool = False
    needs_scale: bool = False
    """Whether it expects its input times a factor that its files do not hold."""
    only_decoder: bool = False
