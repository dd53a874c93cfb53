"""How many tokens a forward pass takes, unless the suite says."""

from typing import Any

from sway.models.memory import free_bytes

LOGITS_PER_TOKEN = 2**15
"""A batch may have so many logits for each token of its size."""

_ON_CPU, _ON_OTHERS = 1024, 8192
_ON_CUDA = (2048, 8192, 32768)
"""Results are cached by batch. With steps this far apart, a rerun seldom gets another size."""
_WIDTHS_PER_TOKEN = 64
"""Hidden states: an MLP's temporaries take about 20, and asking for every layer's takes 30 more."""
_LOGITS_HELD = 3
"""The base's, the view's, and a copy that capping them makes."""
_FOR_CHUNKS = 2**30
"""Bytes of the temporaries in arithmetic over the vocabulary."""


def default_batch_tokens(network: Any, device: str) -> int:
    """On CUDA, the largest step for which every GPU that holds a part of the network has room."""
    if not device.startswith("cuda"):
        return _ON_CPU if device == "cpu" else _ON_OTHERS
    frees = map(free_bytes, {parameter.device for parameter in network.parameters()})
    free = min((size for size in frees if size is not None), default=0)
    width = network.get_input_embeddings().weight.shape[-1]
    numbers = _WIDTHS_PER_TOKEN * width + _LOGITS_HELD * LOGITS_PER_TOKEN
    room = (free - _FOR_CHUNKS) // (numbers * network.dtype.itemsize)
    return max((step for step in _ON_CUDA if step <= room), default=_ON_CUDA[0])
