"""The tokenizer of activations that were recorded elsewhere."""

from collections.abc import Callable, Sequence

from sway.models.hub import hub_errors


def decoder(name: str) -> Callable[[Sequence[int]], str]:
    from transformers import AutoTokenizer

    with hub_errors(name, "tokenizer"):
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    return lambda ids: str(tokenizer.decode(list(ids)))
