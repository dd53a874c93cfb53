"""A compact trainer for TopK SAEs, with a warm start and optional nested (Matryoshka) blocks."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import save
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from sway.files import write_atomically
from sway.models.sae.dictionary import Dictionary
from sway.stats.arrays import Ints

_SAMPLE = 4096


@dataclass(frozen=True)
class Schedule:
    updates: int
    batch_size: int = 256
    learning_rate: float = 1e-3
    blocks: Sequence[int] | None = None
    """Cumulative widths. Each prefix of the dictionary must then reconstruct on its own."""


def untrained(
    x: NDArray[Any], rows: Ints, size: int, k: int, rng: np.random.Generator
) -> Dictionary:
    """Random unit rows around the data's mean, with the encoder as their transpose."""
    w_dec = normalize(torch.tensor(rng.standard_normal((size, x.shape[1])), dtype=torch.float32))
    mean = torch.tensor(x[rng.choice(rows, _SAMPLE)].mean(axis=0), dtype=torch.float32)
    return Dictionary(w_enc=w_dec.T.clone(), b_enc=torch.zeros(size), w_dec=w_dec, b_dec=mean, k=k)


@torch.enable_grad()
def train(
    start: Dictionary, x: NDArray[Any], rows: Ints, schedule: Schedule, rng: np.random.Generator
) -> Dictionary:
    """Go on from `start`, on batches drawn from `x[rows]`.

    Which rows are drawn depends only on `rows` and `rng`, never on the activations.
    """
    assert start.k is not None
    # TopK commutes with scaling, so train at unit variance and scale only the biases back.
    scale = float(x[rng.choice(rows, _SAMPLE)].var(axis=0).mean() ** 0.5) or 1.0
    w_enc, b_enc, w_dec, b_dec = weights = [
        tensor.clone(memory_format=torch.contiguous_format).requires_grad_()
        for tensor in (start.w_enc, start.b_enc / scale, start.w_dec, start.b_dec / scale)
    ]
    optimizer = torch.optim.Adam(weights, fused=True)
    bounds = list(pairwise([0, *(schedule.blocks or [start.size])]))
    for update in range(schedule.updates):
        done = (update + 0.5) / schedule.updates
        optimizer.param_groups[0]["lr"] = schedule.learning_rate * min(1, 10 * done, 3 * (1 - done))
        target = start.tensor(x[rng.choice(rows, schedule.batch_size)]) / scale - b_dec
        values, kept = torch.addmm(b_enc, target, w_enc).topk(start.k, sorted=False)
        optimizer.zero_grad()
        torch.autograd.backward(_nested_loss(target, values.relu(), kept, w_dec, bounds))
        with torch.no_grad():
            assert w_dec.grad is not None
            w_dec.grad.addcmul_((w_dec.grad * w_dec).sum(1, keepdim=True), w_dec, value=-1)
            optimizer.step()
            w_dec /= w_dec.norm(dim=1, keepdim=True)
    if not all(tensor.isfinite().all() for tensor in weights):
        raise FloatingPointError('training the SAE diverged: lower "learning_rate"')
    w_enc, b_enc, w_dec, b_dec = (tensor.detach() for tensor in weights)
    return replace(start, w_enc=w_enc, b_enc=b_enc * scale, w_dec=w_dec, b_dec=b_dec * scale)


def _nested_loss(
    error: Tensor, values: Tensor, kept: Tensor, w_dec: Tensor, bounds: list[tuple[int, int]]
) -> Tensor:
    """The mean squared error that is left after each prefix of the dictionary."""
    losses = []
    for low, high in bounds:
        inside = values * ((kept >= low) & (kept < high))
        error = error - embedding_bag(kept, w_dec, per_sample_weights=inside, mode="sum")
        losses.append(error.square().mean())
    return torch.stack(losses).mean()


def save_topk(
    dictionary: Dictionary,
    folder: Path,
    hook: str | None = None,
    blocks: Sequence[int] | None = None,
    dtype: torch.dtype = torch.float32,
    model: str | None = None,
) -> None:
    """Write a trained SAE in SAELens's layout."""
    tensors = {n: getattr(dictionary, n.lower()) for n in ("W_enc", "b_enc", "W_dec", "b_dec")}
    config = {
        "architecture": "topk",
        "d_in": dictionary.width,
        "d_sae": dictionary.size,
        "k": dictionary.k,
        "apply_b_dec_to_input": True,
        "normalize_activations": "none",
        "rescale_acts_by_decoder_norm": False,
        **({"matryoshka_widths": list(blocks)} if blocks else {}),
        "metadata": {
            "model_name": model,
            "hook_name": hook,
            "prepend_bos": False,
            "sae_lens_version": "6.0.0",
        },
    }
    content = save({name: t.to("cpu", dtype).contiguous() for name, t in tensors.items()})
    write_atomically(folder / "sae_weights.safetensors", content)
    write_atomically(folder / "cfg.json", json.dumps(config, indent=2) + "\n")
