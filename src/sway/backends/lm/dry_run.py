"""Everything that can be checked before the base's weights load."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from sway.backends.devices import quiet
from sway.backends.lm import checkpoint, pretrained
from sway.backends.lm.measurement import Measurement
from sway.backends.lm.model import Vocabulary
from sway.backends.lm.sources import Sources, locate
from sway.backends.lm.tokens import Encoder, Limits
from sway.errors import InputError
from sway.events import Events
from sway.suite.spec import LoadOptions, Models

_CONTEXT_SETTINGS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")


class Fit(NamedTuple):
    auto: Any
    """The transformers class to load the base with."""
    vocabulary: Vocabulary


def check_fit(name: str) -> list[str]:
    """Try an adapter on its base's architecture, loading no weights. Returns notes."""
    events, options = Events(), LoadOptions()
    sources = locate(Models(options, adapter=name), events)
    with quiet(), torch.no_grad():
        dry_fit(sources, pretrained.read_config(sources.base, options), options)
    return events.notes


def dry_fit(sources: Sources, config: Any, options: LoadOptions) -> Fit:
    """The first model class that the fine-tune fits; else the first class's objection."""
    objections = []
    for auto in pretrained.model_classes(config):
        try:
            base = pretrained.weightless(auto, config, sources.base.name, options)
            rows = tuned_rows = len(base.get_input_embeddings().weight)
            if sources.adapter:
                from sway.backends.lm.adapter.attach import attach

                tuned_rows = attach(base, sources.adapter.sound()).vocabulary
            elif sources.tuned:
                other = pretrained.read_config(sources.tuned, options)
                if any(getattr(c, "quantization_config", None) for c in (config, other)):
                    raise InputError(
                        f"{sources.tuned.name}: it or its base was saved quantised, so their "
                        "weights cannot be compared. Use checkpoints in fp32, bf16 or fp16."
                    )
                tuned = pretrained.weightless(auto, other, sources.tuned.name, options)
                checkpoint.check_same_architecture(base, tuned, sources.tuned.name)
                tuned_rows = len(tuned.get_input_embeddings().weight)
            return Fit(auto, Vocabulary(rows, tuned_rows))
        except InputError as error:
            objections.append(error)
    raise objections[0]


def encode_all(
    tokenizer: Any,
    config: Any,
    vocabulary: Vocabulary,
    options: LoadOptions,
    measurements: Sequence[Measurement],
) -> Encoder:
    """An encoder that has tokenised every measurement. Raises all their problems at once."""
    sizes = (getattr(config.get_text_config(), name, None) for name in _CONTEXT_SETTINGS)
    context = next((size for size in sizes if isinstance(size, int) and size > 0), None)
    limits = Limits(context, max(vocabulary), min(vocabulary))
    encoder = Encoder(tokenizer, limits, always_chat=options.chat_template)
    problems: list[str] = []
    for measurement in measurements:
        try:
            encoder.encode(measurement)
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*problems)
    return encoder
