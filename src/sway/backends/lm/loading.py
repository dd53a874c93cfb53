"""From located files to a model that has passed its load-time checks."""

import gc
from collections.abc import Callable, Sequence
from typing import Any

import torch

from sway.backends.devices import choose_device, quiet
from sway.backends.lm import checkpoint, pretrained
from sway.backends.lm.base import Base, snapshot
from sway.backends.lm.change import Change
from sway.backends.lm.dry_run import Fit, dry_fit, encode_all
from sway.backends.lm.measurement import Measurement
from sway.backends.lm.model import LanguageModel
from sway.backends.lm.quantization import quantization
from sway.backends.lm.reuse import BasePasses
from sway.backends.lm.sources import Sources
from sway.backends.team import own_device
from sway.errors import InputError
from sway.events import Events
from sway.report.model import ModelProvenance
from sway.suite.spec import LoadOptions


def load(
    sources: Sources, options: LoadOptions, measurements: Sequence[Measurement], events: Events
) -> LanguageModel:
    return Loader(share_passes=False).load(sources, options, measurements, events)


class Loader:
    """Keeps the base loaded. Each `load` takes off the fine-tune before, and ends its model."""

    def __init__(self, *, share_passes: bool) -> None:
        self._share_passes = share_passes
        self._held: tuple[object, Base, Callable[[], None], BasePasses] | None = None

    def load(
        self,
        sources: Sources,
        options: LoadOptions,
        measurements: Sequence[Measurement],
        events: Events,
    ) -> LanguageModel:
        """Whatever can be refused without the base's weights is refused before they load."""
        with quiet(), torch.no_grad():
            device = own_device(choose_device(options.device))
            config = pretrained.read_config(sources.base, options)
            dtype = pretrained.choose_dtype(options, config, device)
            how = quantization(options, config, dtype)
            fit = dry_fit(sources, config, options)
            tokenizer, tokenizer_from, template_from = pretrained.load_tokenizer(sources, options)
            encoder = encode_all(tokenizer, config, fit.vocabulary, options, measurements)

            key = sources.base, options, fit.auto
            if self._held is None or self._held[0] != key:
                self._held = None
                gc.collect()
                spread = "auto" if options.device == "auto" and device == "cuda" else device
                network = pretrained.load_weights(
                    fit.auto, sources.base, options, dtype=dtype, device_map=spread, **how
                )
                base = Base(network, encoder, sources.base.name)
                self._held = key, base, snapshot(network), BasePasses(enabled=self._share_passes)
            _, base, restore, passes = self._held
            restore()
            change = _apply_fine_tune(base, sources, fit, options, events)

        as_saved = base.quantized and not how
        if as_saved:
            events.note("The base was saved quantised, and is loaded as saved.")
        tuned = sources.adapter or sources.tuned
        provenance = ModelProvenance(
            base=sources.base.name,
            base_revision=sources.base.commit,
            ft=tuned.name if tuned else None,
            adapter_hash=sources.adapter.digest if sources.adapter else None,
            method=sources.adapter.method if sources.adapter else tuned and "full fine-tune",
            tokenizer=tokenizer_from,
            chat_template=template_from,
            device=device,
            dtype=pretrained.dtype_name(dtype),
            quantize="as saved" if as_saved else options.quantize,
            batching=base.mode,
        )
        return LanguageModel(
            base, change, encoder, fit.vocabulary, options, provenance, events, passes
        )


def _apply_fine_tune(
    base: Base, sources: Sources, fit: Fit, options: LoadOptions, events: Events
) -> Change:
    if sources.adapter:
        from sway.backends.lm.adapter.attach import attach
        from sway.backends.lm.adapter.layers import change_of

        attached = attach(base.network, sources.adapter)
        change, name, notes = (
            change_of(attached, sources.adapter),
            sources.adapter.name,
            attached.notes,
        )
    elif sources.tuned:
        name, notes = sources.tuned.name, []
        tuned: Any = pretrained.load_weights(
            fit.auto, sources.tuned, options, dtype=base.network.dtype
        )
        change = checkpoint.overlay(base.network, tuned)
        if not base.checks.agree(base.checks.plain(), base.checks.plain(tuned)):
            raise InputError(
                f"{name}: its weights predict differently under the base's config than under its "
                "own. Compare the two config.json files, and make the base's match."
            )
    else:
        return Change()
    for note in (*notes, *base.check_views(change, name)):
        events.note(note)
    return change
