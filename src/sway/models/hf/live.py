"""A PeftModel that is being trained, scored where it stands."""

import random
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from sway.errors import InputError, listing
from sway.events import Events
from sway.models.devices import quiet
from sway.models.hf import pretrained
from sway.models.hf.adapter.attach import NAME, Attached
from sway.models.hf.adapter.config import REBASING_INITS, config_faults, init_name
from sway.models.hf.adapter.layers import weight_delta_of
from sway.models.hf.dry_run import encode_all
from sway.models.hf.model import HFModel
from sway.models.hf.source import HFSource
from sway.models.hf.tasks import model_type_for
from sway.models.hf.tokenizer import load_tokenizer
from sway.models.hf.vocabulary import Vocabulary
from sway.models.protocol import Resident
from sway.models.requests import Request
from sway.models.views import BASE
from sway.results.report import ModelProvenance

_WRAPPING = re.compile(r"\.(base_layer|original_module|token_adapter)\b")


def check_base_is_intact(model: Any) -> None:
    """Refuse a model that is not its base once the adapter is switched off."""
    # TRL keeps a frozen copy beside it, named "ref", which is active only within a step.
    if not hasattr(model, "disable_adapter") or model.active_adapters != [NAME]:
        raise InputError(f'the model is not a PeftModel whose one active adapter is "{NAME}".')
    settings = model.peft_config[NAME].to_dict()
    config = {
        key: list(value) if isinstance(value, set) else getattr(value, "value", value)
        for key, value in settings.items()
    }
    if init_name(config) in REBASING_INITS:
        raise InputError(f"{REBASING_INITS[init_name(config)]} has rewritten the base's weights.")
    if faults := config_faults(config):
        raise InputError(*faults)
    trained = [
        n for n, p in model.named_parameters() if p.requires_grad and NAME not in n.split(".")
    ]
    if trained:
        raise InputError(f"training changes the base's own weights ({listing(trained, 1)}).")


@contextmanager
def undisturbed(model: Any) -> Iterator[None]:
    """Evaluation mode, after which every module's mode and every random state is as it was."""
    modes = [(module, module.training) for module in model.modules()]
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002 - the trainer's own
    gpus = {p.device.index for p in model.parameters() if p.device.type == "cuda"}
    try:
        with torch.random.fork_rng(devices=sorted(gpus)):
            model.eval()
            yield
    finally:
        for module, training in modes:
            module.training = training
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002


@dataclass(frozen=True)
class LiveSource(HFSource):
    """`files.adapter` is the checkpoint that was just saved from `model`."""

    model: Any
    tokenizer: Any

    def load(self, requests: Sequence[Request], events: Events, resident: Resident) -> HFModel:
        files, options, model, tokenizer = self.files, self.options, self.model, self.tokenizer
        assert files.adapter is not None
        adapter, network, task = (
            files.adapter.sound(),
            model.get_base_model(),
            model_type_for(files),
        )
        with quiet(), torch.no_grad():
            # mistral-common's backend gives no offsets, and reads no chat template.
            if tokenizer is None or type(tokenizer).__name__ == "MistralCommonBackend":
                loaded = load_tokenizer(files, network.config, options)
                tokenizer, tokenizer_from, template_from = loaded
            else:
                tokenizer_from = "adapter"
                template_from = "adapter" if tokenizer.chat_template else None
            rows = len(network.get_input_embeddings().weight)
            vocabulary = Vocabulary(rows, rows)
            item_tokenizer = encode_all(
                task, tokenizer, network.config, vocabulary, options, requests
            )
            # The names that the base's parameters had before wrapping, which seed the nulls.
            names = {id(p): _WRAPPING.sub("", name) for name, p in network.named_parameters()}
            delta = weight_delta_of(Attached(model, rows, names), adapter)
            with delta.view(BASE):
                base = task.base_type(network, item_tokenizer, files.base.name, keep=False)
            for note in base.check_views(delta, adapter.name):
                events.note(note)
        provenance = ModelProvenance(
            method=adapter.method,
            on_experts=adapter.on_experts,
            task=task.task,
            base_revision=files.base.commit,
            tokenizer=tokenizer_from,
            chat_template=template_from,
            chat_template_date=item_tokenizer.template.date,
            chat_template_kwargs=options.chat_template_kwargs or None,
            device=base.device.type,
            dtype=pretrained.dtype_name(network.dtype),
            quantize="as loaded" if base.quantized else None,
            batching=base.mode,
        )
        return task(base, delta, item_tokenizer, vocabulary, provenance, options.batch_tokens or 0)
