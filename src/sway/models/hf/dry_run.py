"""Everything that can be checked before the base's weights load."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from sway.errors import InputError
from sway.events import Events
from sway.models.devices import quiet
from sway.models.hf import checkpoint, pretrained
from sway.models.hf.detection import detect_task, label_notes
from sway.models.hf.files import ModelFiles, locate
from sway.models.hf.model import HFModel
from sway.models.hf.pretrained import WrongClass
from sway.models.hf.tasks import model_type_for
from sway.models.hf.tokens import ItemTokenizer, Limits
from sway.models.hf.vocabulary import Vocabulary
from sway.models.requests import Request
from sway.results.report import Task
from sway.suite.models import LoadOptions, Models

_CONTEXT_SETTINGS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")


class Fit(NamedTuple):
    auto: Any
    """The transformers class to load the base with."""
    vocabulary: Vocabulary


def check_fit(models: Models) -> tuple[Task, list[str]]:
    """Try a fine-tune on its base's architecture, loading no weights. Also returns notes."""
    events, options = Events(), models.options
    files = locate(models, events)
    task = detect_task(files)
    with quiet(), torch.no_grad():
        dry_fit(files, pretrained.read_config(files.base, options), options)
    return task, [*events.notes, *label_notes(files, task)]


def dry_fit(files: ModelFiles, config: Any, options: LoadOptions) -> Fit:
    """The first model class that the fine-tune fits; else the most telling objection."""
    objections, kind = [], model_type_for(files).base_type
    config = copy.deepcopy(config)
    config.update(kind.settings(files))
    for auto in kind.model_classes(config, files.base.name):
        try:
            base = pretrained.weightless(auto, config, files.base.name, options)
            rows = tuned_rows = len(base.get_input_embeddings().weight)
            if files.adapter:
                from sway.models.hf.adapter.attach import attach

                tuned_rows = attach(base, files.adapter.sound()).vocabulary
            elif files.tuned:
                other = pretrained.read_config(files.tuned, options)
                if any(getattr(c, "quantization_config", None) for c in (config, other)):
                    raise InputError(
                        f"{files.tuned.name}: it or its base was saved quantised, so their "
                        "weights cannot be compared. Use checkpoints in fp32, bf16 or fp16."
                    )
                tuned = pretrained.weightless(auto, other, files.tuned.name, options)
                checkpoint.check_same_architecture(base, tuned, files.tuned.name)
                tuned_rows = len(tuned.get_input_embeddings().weight)
            return Fit(auto, Vocabulary(rows, tuned_rows))
        except InputError as error:
            objections.append(error)
    raise min(objections, key=lambda error: isinstance(error, WrongClass))


def context_of(config: Any) -> int | None:
    """How many tokens the model can read, if that is limited."""
    # T5's n_positions is only the length that it was pre-trained on.
    settings = _CONTEXT_SETTINGS[: 1 if hasattr(config, "relative_attention_num_buckets") else None]
    sizes = (getattr(config.get_text_config(), name, None) for name in settings)
    return next((size for size in sizes if isinstance(size, int) and size > 0), None)


def encode_all(
    task: type[HFModel],
    tokenizer: Any,
    config: Any,
    vocabulary: Vocabulary,
    options: LoadOptions,
    requests: Sequence[Request],
) -> ItemTokenizer:
    """One that has tokenised every measurement. Raises all their problems at once."""
    limits = Limits(context_of(config), max(vocabulary), min(vocabulary))
    item_tokenizer = ItemTokenizer(tokenizer, limits, options)
    problems: list[str] = []
    for request in requests:
        try:
            task.encode(item_tokenizer, request)
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*problems)
    return item_tokenizer
