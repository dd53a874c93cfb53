from functools import partial

import pytest
import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

from sway.models.hf.products import through_onednn


@pytest.mark.parametrize(
    "layer",
    [partial(nn.Linear, 256, 300, False), partial(nn.Linear, 256, 300), partial(Conv1D, 300, 256)],
)
@torch.no_grad()
def test_products_are_the_same_and_the_layers_are_left_as_they_were(layer):
    torch.manual_seed(0)
    network = nn.Sequential(layer(), nn.Linear(300, 4))
    x = torch.randn(3, 512, 5).mT[..., ::2]  # neither contiguous nor a matrix
    expected = network(x.contiguous())
    with through_onednn(network):
        if "forward" not in vars(network[0]):
            pytest.skip("needs oneDNN on an x86 CPU")
        torch.testing.assert_close(network(x), expected)
    assert not any("forward" in vars(layer) for layer in network)
