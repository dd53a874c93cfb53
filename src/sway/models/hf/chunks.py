"""Arithmetic over a whole vocabulary, a few positions at a time."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from sway.models.hf.output_layer import Logits
from sway.models.requests import Columns

IMPOSSIBLE = -1e30


def _chunks(logits: Logits) -> list[slice]:
    """Runs of rows small enough that vocabulary-wide temporaries stay in the processor's cache."""
    cells = 2**18 if logits.device.type == "cpu" else 2**25
    step = max(1, cells // logits.shape[-1])
    return [slice(start, start + step) for start in range(0, len(logits), step)]


def by_chunk(logits: Logits, compute: Callable[[slice], Columns]) -> Columns:
    """Each result is copied out at once. Kept among the temporaries, it would fragment the heap."""
    columns: Columns = {}
    for rows in _chunks(logits):
        for name, values in compute(rows).items():
            if name not in columns:
                columns[name] = np.empty((len(logits), *values.shape[1:]), values.dtype)
            columns[name][rows] = values
    return columns


def log_probs_of(logits: Tensor) -> Tensor:
    """As log_softmax, whose running sum over a large vocabulary is off by 1e-5 in fp32."""
    shifted = logits.float() - logits.amax(-1, keepdim=True)
    return shifted.sub_(shifted.exp().sum(-1, keepdim=True).log()).clamp_(min=IMPOSSIBLE)
