"""One loaded model, which measures any of its views."""

import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sway.backends.devices import quiet
from sway.backends.lm.batching import ROW_TOKENS, Batch, Layout, Mode, plan_batches
from sway.backends.lm.change import Change
from sway.backends.lm.checks import Checks
from sway.backends.lm.forward import Forward
from sway.backends.lm.measurement import Columns, Measurement
from sway.backends.lm.tokens import Encoder
from sway.backends.lm.views import BASE, FT, View
from sway.errors import plural
from sway.events import Events
from sway.report.model import ModelProvenance

_LOGITS_PER_BATCH_TOKEN = 2**15


class Vocabulary(NamedTuple):
    base: int
    ft: int


@dataclass(kw_only=True)
class LanguageModel:
    forward: Forward
    change: Change
    encoder: Encoder
    checks: Checks
    mode: Mode
    vocabulary: Vocabulary
    batch_tokens: int
    provenance: ModelProvenance
    events: Events
    _view: View = FT

    @property
    def network(self) -> Any:
        """The transformers model, in whichever view is current."""
        return self.forward.network

    @property
    def untrained(self) -> bool:
        return self.change.is_zero

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.encoder.tokenizer.decode(list(ids)))

    @contextmanager
    def view(self, view: View) -> Iterator[None]:
        if self._view != FT:
            raise RuntimeError("views do not nest")
        try:
            self._view = view
            with quiet(), torch.no_grad(), self.change.view(view):
                yield
        finally:
            self._view = FT

    def logits(self, batch: Batch) -> Tensor:
        """[wanted positions, the current view's vocabulary]."""
        base, ft = self.vocabulary
        logits = self.forward(batch)
        return logits if base == ft else logits[:, : base if self._view == BASE else ft]

    def batches(self, measurement: Measurement, batch_tokens: int | None = None) -> list[Batch]:
        tokens = batch_tokens or self.batch_tokens
        positions = max(1, tokens * _LOGITS_PER_BATCH_TOKEN // max(self.vocabulary))
        if not self.forward.selects:
            tokens = min(tokens, positions)
        config = self.network.config.get_text_config()
        rope = getattr(config, "rope_parameters", None) or {}
        # A shared prefix comes with its own mask, which knows nothing of windows.
        windows = [
            getattr(config, n, None)
            for n in ("sliding_window", "attention_chunk_size", "window_size")
        ]
        longest = min(filter(None, windows), default=sys.maxsize)
        row = min(ROW_TOKENS, self.encoder.limits.context or ROW_TOKENS)
        # Llama 4 scales and chunks attention by a token's place in the row, not by its position.
        for name in ("floor_scale", "attention_chunk_size"):
            if step := getattr(config, name, None):
                row = max(1, min(row, step - 1))
                longest = min(longest, step - 1 - row)
        layout = Layout(
            mode=self.mode,
            batch_tokens=tokens,
            batch_positions=positions if measurement.reads_logits else tokens,
            row_tokens=row,
            share_up_to=longest if self.mode == "packed" else 0,
            rope_switch=rope.get("original_max_position_embeddings")
            if rope.get("rope_type") == "longrope"
            else None,
        )
        encoded = self.encoder.encode(measurement)
        batches = plan_batches(encoded, layout)
        if any(len(batch.prefix) for batch in batches) and not self._can_share_prefixes:
            return plan_batches(encoded, replace(layout, share_up_to=0))
        return batches

    def measure(self, measurement: Measurement, views: Sequence[View]) -> dict[View, Columns]:
        """Out of memory halves the batches and starts again, so that all views share one plan."""
        tokens = self.batch_tokens
        while True:
            batches = self.batches(measurement, tokens)
            results: list[dict[View, Columns]] = []
            try:
                self._run(measurement, batches, views, results)
            except (MemoryError, RuntimeError) as error:
                if not _is_out_of_memory(error):
                    raise
                failed = batches[len(results)].indices
            else:
                break
            results.clear()
            gc.collect()
            torch.cuda.empty_cache()
            if len(failed) == 1:
                raise MemoryError(
                    f"out of memory on the one item at {measurement.items.places[failed[0]]}: "
                    'shorten it, or set "quantize" or a smaller "dtype"'
                )
            tokens //= 2
        if tokens != self.batch_tokens:
            self.events.note(f'Ran out of memory; "batch_tokens: {tokens}" fitted.')
        order = np.argsort([index for batch in batches for index in batch.indices])
        return {
            view: {
                name: np.concatenate([result[view][name] for result in results])[order]
                for name in results[0][view]
            }
            for view in views
        }

    def _run(
        self,
        measurement: Measurement,
        batches: Sequence[Batch],
        views: Sequence[View],
        results: list[dict[View, Columns]],
    ) -> None:
        nulls = sum(view.is_null for view in views)
        label = plural(nulls, "null adapter") if nulls else measurement.description
        with self.events.task(label, len(batches)) as advance:
            for batch in batches:
                results.append(self.measure_batch(measurement, batch, views))
                advance()

    @torch.no_grad()
    def measure_batch(
        self, measurement: Measurement, batch: Batch, views: Sequence[View]
    ) -> dict[View, Columns]:
        """The views back to back. Only the base's observation and one other are held at a time."""

        def observe(view: View) -> Any:
            with self.view(view):
                return measurement.observe(self, batch)

        base = observe(BASE) if measurement.needs_base else None
        return {
            view: measurement.reduce(
                base, base if view == BASE and measurement.needs_base else observe(view), batch
            )
            for view in views
        }

    @cached_property
    def _can_share_prefixes(self) -> bool:
        with quiet():
            return self.checks.prefix_sharing_works()


def _is_out_of_memory(error: Exception) -> bool:
    said = str(error).lower()
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(
        phrase in said for phrase in ("out of memory", "can't allocate memory")
    )
