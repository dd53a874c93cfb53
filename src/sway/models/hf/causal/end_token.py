"""The token that ends an answer, and whether the model can ever learn to write it."""

import numpy as np
import torch
from torch import Tensor

from sway.models.hf.batching import Batch
from sway.models.hf.causal.likelihood import LikelihoodReader, special_ids
from sway.models.hf.causal.reader import CurrentView
from sway.models.requests import Columns

_TWINS = 0.995
"""Rows that training never told apart have a cosine of 0.998 or more, in Pythia, SmolLM2 and
Granite. Those of trained tokens stay under 0.98, and 99 in 100 of them under 0.9."""


class EndTokenReader(LikelihoodReader):
    def observe(self, model: CurrentView, batch: Batch) -> Columns:
        ids = [int(piece.item.ids[piece.item.positions[-1] + 1]) for piece in batch.pieces]
        return {
            "id": np.array(ids),
            "special": np.isin(ids, special_ids(model)),
            "rows": _output_rows(model).cpu().numpy(),
        }

    def reduce(self, base: Columns, view: Columns, batch: Batch) -> Columns:
        ids, rows = view["id"], base["rows"] - base["rows"].mean(0)
        norms = np.linalg.norm(rows, axis=1)
        cosines = rows[ids] @ rows.T / np.maximum(norms[ids, None] * norms, 1e-30)
        cosines[np.arange(len(ids)), ids] = 0
        blank = np.minimum(norms, np.linalg.norm(base["rows"], axis=1))[ids] < 0.01 * np.median(
            norms
        )
        moved = np.linalg.norm(view["rows"][ids] - base["rows"][ids], axis=1)
        return {
            "token_id": ids,
            "special": view["special"],
            "untrained": (blank | (cosines.max(1) > _TWINS)) & (moved < 1e-3 * np.median(norms)),
        }


def _output_rows(model: CurrentView) -> Tensor:
    """[vocabulary, 256]: a random projection of the output layer's rows. It is taken through the
    layer itself, which may be adapted, quantised or offloaded."""
    head = model.network.get_output_embeddings()
    width = getattr(head, "in_features", None) or head.weight.shape[1]
    probes = torch.randn(257, width, generator=torch.Generator().manual_seed(0))
    probes[0] = 0  # gives the bias
    found: Tensor = head(probes[None].to(model.forward.device, model.network.dtype))[0].float()
    return (found[1:] - found[0]).T
