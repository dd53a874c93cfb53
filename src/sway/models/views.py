"""The versions of one loaded model that can be scored."""

from dataclasses import dataclass


@dataclass(frozen=True)
class View:
    scale: float = 1.0
    """Multiplies the whole effective change: 0 is the base, and 1 the fine-tune."""
    seed: int | None = None
    """If set, the change's signs are scrambled by this seed: a null adapter."""
    gaussian: float | None = None
    """If set, a null's LoRA factors are Gaussian with this deviation instead."""
    without: tuple[str, ...] = ()
    """Of `SCALING_SETTINGS`, those that are ignored, as some converters ignore them."""
    nudged: bool = False
    """Moves a few of the embeddings' last digits, so that all later rounding falls differently."""

    @property
    def is_null(self) -> bool:
        return self.seed is not None


SCALING_SETTINGS = ("use_rslora", "alpha_pattern")
BASE = View(0.0)
FT = View()
NULL = View(seed=0)
"""To ask a model whether it has null adapters."""
NUDGED_BASE = View(0.0, nudged=True)
