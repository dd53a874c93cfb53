"""DeBERTa on short texts, without the relative positions that they are too short to have.

Each layer projects the embeddings of 512 distances, and scores every token against all of them,
even in a text of 30 tokens. Leaving out the unused ones changes no result.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def distances_up_to(network: Any, length: int) -> Iterator[None]:
    """For inputs of at most `length` tokens. Any other kind of network is left as it is."""
    if network.config.model_type != "deberta-v2" or not network.config.relative_attention:
        yield
        return
    encoder = network.base_model.encoder
    attentions = [layer.attention.self for layer in encoder.layer]
    whole = attentions[0].pos_ebd_size
    span = min(length, whole)
    embeddings = encoder.get_rel_embedding()[whole - span : whole + span]
    try:
        vars(encoder)["get_rel_embedding"] = lambda: embeddings
        for attention in attentions:
            attention.pos_ebd_size = span
        yield
    finally:
        del vars(encoder)["get_rel_embedding"]
        for attention in attentions:
            attention.pos_ebd_size = whole
