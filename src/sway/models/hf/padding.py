"""Rows of token ids as one tensor."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


def right_padded(rows: Sequence[Any], fill: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The ids, and their attention mask."""
    tensors = [torch.tensor(row, dtype=torch.long) for row in rows]
    ids = pad_sequence(tensors, batch_first=True, padding_value=fill)
    mask = pad_sequence([torch.ones_like(row) for row in tensors], batch_first=True)
    return ids.to(device), mask.to(device)
