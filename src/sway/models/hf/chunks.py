"""Arithmetic over a whole vocabulary, a few positions at a time."""

from collections.abc import Callable

from torch import Tensor

from sway.models.hf.output_layer import Logits
from sway.models.requests import Columns

IMPOSSIBLE = -1e30

Tensors = dict[str, Tensor]


def _chunks(logits: Logits) -> list[slice]:
    """Runs of rows small enough that vocabulary-wide temporaries stay in the processor's cache."""
    cells = 2**18 if logits.device.type == "cpu" else 2**25
    step = max(1, cells // logits.shape[-1])
    return [slice(start, start + step) for start in range(0, len(logits), step)]


def by_chunk(logits: Logits, compute: Callable[[slice], Tensors]) -> Tensors:
    """Results stay on the device, so that it need not wait for the host between chunks.

    Each is copied out at once. Kept among the temporaries, it would fragment the heap.
    """
    columns: Tensors = {}
    for rows in _chunks(logits):
        for name, values in compute(rows).items():
            if name not in columns:
                columns[name] = values.new_empty((len(logits), *values.shape[1:]))
            columns[name][rows] = values
    return columns


def to_host(columns: Tensors) -> Columns:
    """Call it once all of a batch's work is queued: only the first copy then waits."""
    return {name: values.cpu().numpy() for name, values in columns.items()}


def _shifted(logits: Tensor) -> Tensor:
    """In fp32, with the largest at 0."""
    return logits - logits.amax(-1, keepdim=True).float()


def log_prob_at(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """One column of `log_probs_of` for each row, and whether it is the row's largest, in half of
    the passes over the vocabulary."""
    shifted = _shifted(logits)
    own = shifted.gather(-1, targets[:, None])[:, 0]
    total = shifted.exp_().sum(-1).log()
    own = (own - total).clamp(min=IMPOSSIBLE)
    return own, own == -total


def log_probs_of(logits: Tensor) -> Tensor:
    """As log_softmax, whose running sum over a large vocabulary is off by 1e-5 in fp32."""
    shifted = _shifted(logits)
    return shifted.sub_(shifted.exp().sum(-1, keepdim=True).log()).clamp_(min=IMPOSSIBLE)
