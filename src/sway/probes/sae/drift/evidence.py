"""What `dictionary_drift` reports."""

from sway.probes.base import Evidence
from sway.results.record import Record

Layer = int | str | None
Range = tuple[float, float]


class Direction(Record):
    """Mean cosines between same-index decoder rows of two chains at one step."""

    within_real: float
    within_null: float
    across: float
    """Between a real and a null chain of different seeds."""
    separated: bool
    """Whether every pair within an arm is more alike than every pair across them."""


class Cell(Record):
    """One layer at one step. Drift is 1 − the mean cosine with step 0's decoder rows."""

    layer: Layer
    step: int
    real_mean: float
    null_mean: float
    n_real: int
    n_null: int
    real_range: Range
    null_range: Range
    null_share: float | None
    """The null mean over the real mean. Null if the real chains did not drift."""
    residual_mean: float
    """Real less null, over all pairs of chains."""
    residual_range: Range
    gap_ratio: float | None
    """The difference of the means over the wider range. Null if neither arm varies."""
    disjoint: bool
    p_value: float | None
    """One-sided, for real above null. Null with under two chains in an arm, or no variation."""
    decisive: bool
    """Whether this is the layer's first step or its last, which decide the verdict."""
    real: dict[str, float]
    """Each chain's drift, by seed."""
    null: dict[str, float]
    direction: Direction | None = None


class Latent(Record):
    """One decoder row at its layer's last step."""

    layer: Layer
    latent: int
    real_mean: float
    null_mean: float
    q_value: float
    """The false-discovery rate, over its layer's latents, at which real drift exceeds null."""
    drifted: bool
    """Whether `q_value` is within `alpha`, and it moved further in every real chain."""


class Fidelity(Record):
    """The worst of each measure, over every SAE of every chain."""

    nmse: float
    """On held-out texts."""
    loss_recovered: float | None
    """1 if the reconstruction predicts as well as the activations, 0 if as badly as zeros."""
    dead_share: float
    loss_recovered_vs_mean: float | None = None
    """The same with 0 for the mean activation, which is harder to beat than zeros."""


class DriftEvidence(Evidence):
    paired: bool
    """Whether the test pairs chains by seed, or is Welch's."""
    cells: list[Cell]
    null_share_band: Range | None
    """The least and greatest null share, over all layers and steps."""
    n_real_range: tuple[int, int]
    """The fewest and most chains in any cell."""
    n_null_range: tuple[int, int]
    fidelity: Fidelity | None
    num_drifted: int | None = None
    """Null for a table, which has no latents."""
    drifted: list[Latent] = []
    """At most 1,000, by falling excess over the null. The artifact latents.csv has every latent."""
