"""A reward model that is a language model with a value head on its last hidden state."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from sway.errors import InputError
from sway.models.hf.adapter.tensors import read_tensors
from sway.models.hf.base import LoadedBase, Received
from sway.models.hf.causal.base import CausalBase
from sway.models.hf.classifier.base import Outputs
from sway.models.hf.classifier.model import RegressionModel
from sway.models.hf.detection import value_head
from sway.models.hf.files import ModelFiles
from sway.models.hf.padding import right_padded
from sway.models.hf.tokens import Encoded, ItemTokenizer
from sway.suite.models import LoadOptions

_WEIGHT, _BIAS = "v_head.summary.weight", "v_head.summary.bias"


class ValueHeadBase(LoadedBase):
    """It reads the very last token. transformers' classifiers read the last that is no pad token,
    which is another where the pad token also ends a turn."""

    new_head = True
    retrained_head = False
    salt = ""
    """Stands for the current head, which every view has."""

    @staticmethod
    def model_classes(config: Any, name: str) -> list[Any]:
        return CausalBase.model_classes(config, name)

    def receive(
        self, auto: Any, files: ModelFiles, options: LoadOptions, item_tokenizer: ItemTokenizer
    ) -> Received:
        path = value_head(files)
        assert path is not None
        data = path.read_bytes()
        self._head = _read_head(data, path, width=self.pristine.shape[-1])
        self.salt = hashlib.sha256(data).hexdigest()
        return super().receive(auto, files, options, item_tokenizer)

    def plain(self, ids: Any, network: Any = None) -> Tensor:
        if network is None:
            return _last_states(self.network, [ids], self.device)
        return _last_states(network, [ids], network.device)

    def outputs(self, items: Sequence[Encoded]) -> Outputs:
        features = _last_states(self.network, [item.ids for item in items], self.device)
        return Outputs(torch.nn.functional.linear(features, *self._head), features)


class ValueHeadModel(RegressionModel):
    base_type = ValueHeadBase


@torch.no_grad()
def _last_states(network: Any, rows: Sequence[Any], device: torch.device) -> Tensor:
    ids, mask = right_padded(rows, 0, device)
    body = network.base_model(input_ids=ids, attention_mask=mask, use_cache=False)
    states: Tensor = body.last_hidden_state[range(len(rows)), [len(row) - 1 for row in rows]]
    return states.float().cpu()


def _read_head(data: bytes, path: Path, width: int) -> tuple[Tensor, Tensor]:
    saved = read_tensors(data, path)
    shapes = {name: list(tensor.shape) for name, tensor in saved.items()}
    if shapes != {_WEIGHT: [1, width], _BIAS: [1]}:
        raise InputError(
            f"{path}: a value head for this base is {_WEIGHT} of [1, {width}] and {_BIAS} of [1], "
            "and this file holds something else. Save it again, or name the right base."
        )
    return torch.tensor(saved[_WEIGHT]).float(), torch.tensor(saved[_BIAS]).float()
