"""From located files to a model that has passed its load-time checks."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from sway.errors import InputError
from sway.events import Events
from sway.models.devices import choose_device, quiet
from sway.models.hf import checkpoint, pretrained
from sway.models.hf.adapter.beside import unread_settings
from sway.models.hf.base import LoadedBase, snapshot
from sway.models.hf.detection import label_notes
from sway.models.hf.dry_run import dry_fit, encode_all
from sway.models.hf.files import ModelFiles
from sway.models.hf.kernels import attention_without_plans
from sway.models.hf.model import HFModel
from sway.models.hf.quantization import quantization
from sway.models.hf.tasks import model_type_for
from sway.models.hf.tokenizer import load_tokenizer
from sway.models.hf.weight_delta import WeightDelta
from sway.models.memory import how_to_fit, is_out_of_memory
from sway.models.protocol import Resident
from sway.models.ranks import own_device
from sway.models.requests import Request
from sway.results.report import FULL_FINE_TUNE, ModelProvenance
from sway.suite.models import LoadOptions


def load(
    files: ModelFiles,
    options: LoadOptions,
    requests: Sequence[Request],
    events: Events,
    resident: Resident,
) -> HFModel:
    """Whatever can be refused without the base's weights is refused before they load.

    A resident base is kept, with its last fine-tune taken off.
    """
    task = model_type_for(files)
    with quiet(), torch.no_grad(), attention_without_plans():
        device = own_device(choose_device(options.device))
        config = pretrained.read_config(files.base, options)
        precision = pretrained.saved_precision(config)
        dtype = pretrained.choose_dtype(options, config, device)
        how = quantization(options, config, dtype)
        fit = dry_fit(files, config, options)
        tokenizer, tokenizer_from, template_from = load_tokenizer(files, config, options)
        item_tokenizer = encode_all(task, tokenizer, config, fit.vocabulary, options, requests)

        key = files.base, options, fit.auto, task.base_type, task.base_type.settings(files)
        with _fitting_in_memory(files):
            if resident.base is None or resident.base[0] != key:
                resident.base = None
                gc.collect()
                spread = "auto" if options.device == "auto" and device == "cuda" else device
                how |= {"keep": resident.keep_base_passes, "dtype": dtype, "device_map": spread}
                base = task.base_type.load(fit.auto, files, options, item_tokenizer, **how)
                resident.base = key, base, snapshot(base.network)
            _, base, restore = resident.base
            restore()
            received = base.receive(fit.auto, files, options, item_tokenizer)
            for note in (*label_notes(files, task.task), *received.notes):
                events.note(note)
            delta = _apply_fine_tune(base, files, received.tuned, events)

    as_saved = base.quantized and "quantization_config" not in how
    if as_saved:
        events.note("The base was saved quantised, and is loaded as saved.")
    tuned = files.adapter or files.tuned
    provenance = ModelProvenance(
        base=files.base.name,
        base_revision=files.base.commit,
        ft=tuned.name if tuned else None,
        adapter_hash=files.adapter.digest if files.adapter else None,
        method=files.adapter.method if files.adapter else tuned and FULL_FINE_TUNE,
        on_experts=files.adapter.on_experts if files.adapter else None,
        task=task.task,
        new_head=base.new_head,
        retrained_head=base.retrained_head,
        tokenizer=tokenizer_from,
        chat_template=template_from,
        chat_template_date=item_tokenizer.template.date,
        chat_template_kwargs=options.chat_template_kwargs or None,
        device=device,
        dtype=pretrained.dtype_name(dtype),
        quantize="as saved" if as_saved else options.quantize,
        batching=base.mode,
    )
    writes = base.network.can_generate()
    own = pretrained.fine_tunes_generation_config(files, options) if writes else None
    if writes and files.adapter and task.task != "regression":
        for note in unread_settings(files.adapter.folder, base.network.generation_config):
            events.note(note)
    return task(
        base,
        delta,
        item_tokenizer,
        fit.vocabulary,
        provenance,
        options.batch_tokens or 0,
        own,
        precision,
    )


@contextmanager
def _fitting_in_memory(files: ModelFiles) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        fix = how_to_fit(whole_model=files.tuned is not None)
        raise InputError(f"{files.base.name}: ran out of memory while loading it; {fix}.") from None


def _apply_fine_tune(
    base: LoadedBase, files: ModelFiles, tuned: Any, events: Events
) -> WeightDelta:
    if files.adapter:
        from sway.models.hf.adapter.attach import attach
        from sway.models.hf.adapter.layers import weight_delta_of

        attached = attach(base.network, files.adapter)
        delta, name, notes = (
            weight_delta_of(attached, files.adapter),
            files.adapter.name,
            attached.notes,
        )
    elif files.tuned:
        name, notes = files.tuned.name, []
        delta = checkpoint.overlay(base.network, tuned)
        if not base.error_of(base.plain(base.sample, tuned)) <= base.tolerance:
            raise InputError(
                f"{name}: its weights predict differently under the base's config than under its "
                "own. Compare the two config.json files, and make the base's match."
            )
    else:
        return WeightDelta()
    for note in (*notes, *base.check_views(delta, name)):
        events.note(note)
    return delta
