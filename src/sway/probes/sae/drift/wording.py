"""Drift as text and pictures. Every printed range is rounded outward."""

from collections.abc import Sequence
from decimal import Decimal

from sway.errors import plural
from sway.probes.sae.drift.cells import ARMS
from sway.probes.sae.drift.evidence import Cell, DriftEvidence, Latent
from sway.results.exhibits import Curves, Exhibit, Series, Table
from sway.results.text import (
    count_range,
    interval,
    lower_bound,
    percent_range,
    rounded_up,
    upper_bound,
)

LATENTS_SHOWN = 10


def ranges(cell: Cell) -> tuple[str, str]:
    """Real and null, with digits enough that ranges which are apart also look it."""
    lower, upper = sorted((cell.real_range, cell.null_range))
    digits = 3
    while cell.disjoint and digits < 17:
        if Decimal(upper_bound(lower[1], digits)) < Decimal(lower_bound(upper[0], digits)):
            break
        digits += 1
    return interval(cell.real_range, digits), interval(cell.null_range, digits)


def summary(evidence: DriftEvidence) -> str:
    real, null = count_range(evidence.n_real_range), count_range(evidence.n_null_range)
    chains = f"{real} real and {null} null chains"
    if evidence.null_share_band is None:
        return f"the real chains did not drift ({chains})"
    band = percent_range(evidence.null_share_band)
    return f"retraining alone gives {band} of the drift ({chains})"


def exhibits(evidence: DriftEvidence) -> list[Exhibit]:
    layers = list(dict.fromkeys(cell.layer for cell in evidence.cells))
    skipped = int(len(layers) == 1)
    columns = ["layer", "step", "real", "null", "apart"][skipped:]
    rows = [_row(cell)[skipped:] for cell in evidence.cells if cell.decisive]
    title = "Drift from step 0, over the chains of each arm"
    found: list[Exhibit] = [Table(title=title, columns=columns, rows=rows)]
    for layer in layers:
        cells = [cell for cell in evidence.cells if cell.layer == layer]
        title = "Drift" if layer is None else f"Drift at layer {layer}"
        y_label, bands = "1 − mean cosine with step 0", [_band(arm, cells) for arm in ARMS]
        found.append(Curves(title=title, x_label="step", y_label=y_label, series=bands))
    if evidence.drifted:
        title = f"{plural(evidence.num_drifted or 0, 'latent')} drifted beyond their own null"
        rows = [_latent_row(latent)[skipped:] for latent in evidence.drifted[:LATENTS_SHOWN]]
        columns = ["layer", "latent", "real", "null", "q"][skipped:]
        found.append(Table(title=title, columns=columns, rows=rows))
    if worst := evidence.fidelity:
        both = worst.loss_recovered, worst.loss_recovered_vs_mean
        recovered = [None if share is None else lower_bound(share) for share in both]
        columns = [
            "NMSE at most",
            "loss recovered at least",
            "against the mean",
            "dead share at most",
        ]
        rows = [[upper_bound(worst.nmse), *recovered, upper_bound(worst.dead_share)]]
        found.append(Table(title="Fidelity of every SAE trained", columns=columns, rows=rows))
    return found


def _row(cell: Cell) -> list[str | int | float | None]:
    return [_short(cell.layer), cell.step, *ranges(cell), "yes" if cell.disjoint else "no"]


def _latent_row(one: Latent) -> list[str | int | float | None]:
    return [_short(one.layer), one.latent, one.real_mean, one.null_mean, rounded_up(one.q_value)]


def _short(layer: object) -> str:
    return str(layer).removeprefix("blocks.").replace("hook_", "")


def _band(arm: str, cells: Sequence[Cell]) -> Series:
    return Series(
        name=arm,
        x=[0, *(cell.step for cell in cells)],
        y=[0, *(getattr(cell, f"{arm}_mean") for cell in cells)],
        low=[0, *(getattr(cell, f"{arm}_range")[0] for cell in cells)],
        high=[0, *(getattr(cell, f"{arm}_range")[1] for cell in cells)],
    )
