"""`null_adapter`: the suite entry that tunes how null adapters are drawn."""

from typing import ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from sway.errors import did_you_mean, quoted
from sway.probes.base import Evidence
from sway.stats.sequential import MIN_DRAWS, schedule
from sway.suite import registry
from sway.suite.spec import ProbeSpec


class NullAdapterEvidence(Evidence):
    looks: list[int]
    """The number of draws at each look of the sequential test."""
    draws_by_probe: dict[str, int]


class NullAdapter(ProbeSpec):
    """Tunes the null adapters that probes are judged against. Calibration is on without it."""

    category: ClassVar[None] = None
    evidence_type: ClassVar[type[NullAdapterEvidence]] = NullAdapterEvidence
    idle: ClassVar[tuple[str, ...]] = ("weight", "alpha", "assert_z_gte")

    kind: Literal["null_adapter"] = "null_adapter"
    enabled: bool = True
    """Set to false to draw no null adapters. Probes then fall back on fixed thresholds."""
    runs: int = Field(MIN_DRAWS, ge=1, le=1024)
    """Draws at the first look. At least 4 are drawn."""
    max_runs: int = Field(32, ge=MIN_DRAWS, le=1024)
    """Draws at the last look. Each look doubles the one before."""
    max_prompts: int = Field(64, ge=1)
    """With more items than this, nulls run on a subset of about this size."""
    stop_early: bool = False
    """Where nearly every item shows the effect, try half of `max_prompts` first. That is enough if
    it passes at a tenth of `alpha`, which adds at most so much to the chance of a false pass."""
    seed_base: int = Field(1000, ge=0)
    """Draw i is seeded by this plus i, together with the suite's seed."""
    cache: bool = True
    """Whether null draws may be reused. If false, each probe draws them afresh."""
    calibrate_kinds: list[str] = Field(default_factory=list)
    """Draw null adapters only for these kinds of probe. Empty means all."""
    rank_multipliers: list[PositiveFloat] = Field(default_factory=list)
    """Also report `z_by_rank`: z against nulls enlarged by the square root of each of these."""
    init_scale: PositiveFloat | None = None
    """Draw Gaussian LoRA factors of this deviation instead. z then reflects size, not learning."""

    @field_validator("calibrate_kinds")
    @classmethod
    def _known_kinds(cls, kinds: list[str]) -> list[str]:
        for kind in set(kinds) - set(registry.kinds()):
            hint = did_you_mean(kind, registry.kinds(), "Kinds")
            raise ValueError(f"unknown kind {quoted(kind)}. {hint}")
        return kinds

    @model_validator(mode="after")
    def _runs_in_order(self) -> Self:
        if "max_runs" in self.model_fields_set and self.runs > self.max_runs:
            raise ValueError(f'"runs" ({self.runs}) is over "max_runs". Lower it, or raise that.')
        return self

    @property
    def looks(self) -> tuple[int, ...]:
        return schedule(self.runs, self.max_runs)

    def calibrates(self, kind: str) -> bool:
        return self.enabled and (not self.calibrate_kinds or kind in self.calibrate_kinds)
