"""From located files to a model that has passed its load-time checks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from sway.backends.devices import choose_device, quiet
from sway.backends.lm import checkpoint, pretrained
from sway.backends.lm.change import Change
from sway.backends.lm.checks import Checks
from sway.backends.lm.forward import Forward
from sway.backends.lm.measurement import Measurement
from sway.backends.lm.model import LanguageModel, Vocabulary
from sway.backends.lm.quantization import quantization
from sway.backends.lm.sources import Sources, locate
from sway.backends.lm.tokens import Encoder, Limits
from sway.backends.lm.views import BASE
from sway.errors import InputError
from sway.events import Events
from sway.report.model import ModelProvenance
from sway.suite.spec import LoadOptions, Models

_CONTEXT_SETTINGS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")


@dataclass(frozen=True)
class _Fit:
    """What the architecture alone shows."""

    auto: Any
    vocabulary: Vocabulary


def load(
    sources: Sources, options: LoadOptions, measurements: Sequence[Measurement], events: Events
) -> LanguageModel:
    """Everything that can be refused without the base's weights is refused before they load."""
    with quiet(), torch.no_grad():
        device = choose_device(options.device)
        config = pretrained.read_config(sources.base, options)
        dtype = pretrained.choose_dtype(options, config, device)
        how = {"dtype": dtype, **quantization(options, config, dtype)}
        fit = _dry_fit(sources, config, options)
        tokenizer, tokenizer_from, template_from = pretrained.load_tokenizer(sources, options)
        limits = Limits(_context(config), max(fit.vocabulary), min(fit.vocabulary))
        encoder = Encoder(tokenizer, limits, always_chat=options.chat_template, events=events)
        _check_items(encoder, measurements)
        if measurements and template_from in ("adapter", "fine-tune") and not encoder.saw_chat:
            events.note(
                f"The {template_from} ships a chat template, but is scored only on plain text. "
                'If it was trained on chats, use "messages" items or set "chat_template: true".'
            )

        spread = options.device == "auto" and device == "cuda"
        network = pretrained.load_weights(
            fit.auto, sources.base, options, device_map="auto" if spread else device, **how
        )
        quantized = bool(getattr(network, "is_quantized", False))
        if quantized and "quantization_config" not in how:
            events.note(f"{sources.base.name} was saved quantised, and is loaded as saved.")
        forward = Forward(network)
        ordinary = set(range(min(len(tokenizer), limits.shared))) - set(
            tokenizer.added_tokens_decoder
        )
        checks = Checks(forward, sorted(ordinary), quantized=quantized)
        pristine = checks.plain()
        if pristine.isnan().any():
            raise InputError(
                f"{sources.base.name}: the base itself predicts NaN in {dtype}. "
                'Set "dtype" to fp32 or bf16, or check its weights.'
            )
        mode = checks.batching_mode(pristine)
        change = _apply_fine_tune(network, sources, fit, options, checks, events)
        _check_base_view(change, checks, pristine, sources)
        if not change.is_zero and checks.plain().equal(pristine):
            events.note(
                "The fine-tune changes weights, but no prediction on a sample of ordinary tokens. "
                "Text may never reach what it changed, as with a vision tower."
            )

    tuned = sources.adapter or sources.tuned
    if tuned and change.is_zero:
        events.note(f"{tuned.name} is untrained: it changes no weight of the base.")
    provenance = ModelProvenance(
        base=sources.base.name,
        base_revision=sources.base.commit,
        ft=tuned.name if tuned else None,
        adapter_hash=sources.adapter.digest if sources.adapter else None,
        method=sources.adapter.method if sources.adapter else tuned and "full fine-tune",
        tokenizer=tokenizer_from,
        chat_template=template_from,
        device=device,
        dtype=next(name for name, value in pretrained.DTYPES.items() if value == dtype),
        quantize="as saved" if quantized and "quantization_config" not in how else options.quantize,
        batching=mode,
    )
    return LanguageModel(
        forward=forward,
        change=change,
        encoder=encoder,
        checks=checks,
        mode=mode,
        vocabulary=fit.vocabulary,
        batch_tokens=options.batch_tokens or (1024 if device == "cpu" else 8192),
        provenance=provenance,
        events=events,
    )


def check_fit(name: str) -> list[str]:
    """Try an adapter on its base's architecture, loading no weights. Returns notes."""
    events, options = Events(), LoadOptions()
    sources = locate(Models(options, adapter=name), events)
    with quiet(), torch.no_grad():
        _dry_fit(sources, pretrained.read_config(sources.base, options), options)
    return events.notes


def _dry_fit(sources: Sources, config: Any, options: LoadOptions) -> _Fit:
    """The first model class that the fine-tune fits; else the first class's objection."""
    objections = []
    for auto in pretrained.model_classes(config):
        try:
            base = pretrained.weightless(auto, config, sources.base.name, options)
            rows = tuned_rows = len(base.get_input_embeddings().weight)
            if sources.adapter:
                from sway.backends.lm.adapter.attach import attach

                tuned_rows = attach(base, sources.adapter).vocabulary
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
            return _Fit(auto, Vocabulary(rows, tuned_rows))
        except InputError as error:
            objections.append(error)
    raise objections[0]


def _context(config: Any) -> int | None:
    found = (getattr(config.get_text_config(), name, None) for name in _CONTEXT_SETTINGS)
    return next((size for size in found if isinstance(size, int) and size > 0), None)


def _check_items(encoder: Encoder, measurements: Sequence[Measurement]) -> None:
    problems: list[str] = []
    for measurement in measurements:
        try:
            encoder.encode(measurement)
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*problems)


def _apply_fine_tune(
    network: Any, sources: Sources, fit: _Fit, options: LoadOptions, checks: Checks, events: Events
) -> Change:
    if sources.adapter:
        from sway.backends.lm.adapter.attach import attach
        from sway.backends.lm.adapter.layers import change_of

        attached = attach(network, sources.adapter)
        for note in attached.notes:
            events.note(note)
        return change_of(attached, sources.adapter)
    if sources.tuned is None:
        return Change()
    tuned = pretrained.load_weights(fit.auto, sources.tuned, options, dtype=network.dtype)
    change = checkpoint.overlay(network, tuned)
    if not checks.agree(checks.plain(), checks.plain(tuned)):
        raise InputError(
            f"{sources.tuned.name}: its weights predict differently under the base's config than "
            "under its own. Compare the two config.json files, and make the base's match."
        )
    return change


def _check_base_view(change: Change, checks: Checks, pristine: Any, sources: Sources) -> None:
    """Switched off, and scaled to zero, the fine-tune must be the base as it was before."""
    if not change.parts:
        return
    with change.view(BASE):
        switched_off = checks.same(checks.plain(), pristine)
    with change.swapped(BASE, change.parts):
        zeroed = checks.agree(checks.plain(), pristine)
    if not (switched_off and zeroed):
        tuned = sources.adapter or sources.tuned
        state = "scaled to zero" if switched_off else "switched off"
        raise InputError(
            f"{tuned and tuned.name}: with it {state}"
            ", the model does not predict what the base did before, so no comparison could be "
            "trusted. Merge it, and score the result as a full fine-tune."
        )
