"""The causal task: which requests it answers, and how its items are laid out in batches."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from sway.models import requests
from sway.models.devices import quiet
from sway.models.hf.base import SAMPLE_TOKENS, LoadedBase, Unsupported, prediction_error, trying
from sway.models.hf.batch_size import LOGITS_PER_TOKEN
from sway.models.hf.batching import Batch, Piece
from sway.models.hf.causal import activations, deciding, divergence, hidden, likelihood, routing
from sway.models.hf.causal.base import CausalBase
from sway.models.hf.causal.end_token import EndTokenReader
from sway.models.hf.causal.generation.checks import Way, fastest_way
from sway.models.hf.causal.generation.reader import GenerationReader
from sway.models.hf.causal.reader import Reader
from sway.models.hf.kernels import lacks_flash_attention
from sway.models.hf.model import HFModel
from sway.models.hf.output_layer import Logits, SlicedLogits, logits_of
from sway.models.hf.packing import MIN_PREFIX_SAVING_ON_CUDA, ROW_TOKENS, Layout, plan_batches
from sway.models.hf.tokens import Encoded, ItemTokenizer
from sway.models.protocol import Remarks
from sway.models.requests import Columns, Request
from sway.models.views import BASE, FT, View
from sway.results.report import Task

Readers = dict[type[Request], Callable[[Any], Reader[Any]]]
_READERS: Readers = {
    requests.NextTokenDivergence: divergence.DivergenceReader,
    requests.Decide: deciding.DecisionReader,
    requests.Deliberate: deciding.DeliberationReader,
    requests.Generate: GenerationReader,
    requests.EndToken: EndTokenReader,
    requests.LogLikelihood: likelihood.LikelihoodReader,
    requests.PooledStates: hidden.StatesReader,
    requests.Rerouting: routing.ReroutingReader,
    requests.ExpertCounts: routing.CountsReader,
    requests.Activations: activations.ActivationsReader,
    requests.SplicedLoss: activations.SpliceReader,
}


class CausalModel(HFModel):
    task: ClassVar[Task] = "causal"
    base_type: ClassVar[type[LoadedBase]] = CausalBase
    readers: ClassVar[Readers] = _READERS

    def __post_init__(self) -> None:
        super().__post_init__()
        self.forward, self.mode = self.base.forward, self.base.mode
        self._slices = False
        self._ways: dict[View, Way] = {}
        if self.mode == "packed":  # which shows that it is causal with no mask
            self.forward.masks_padding = lacks_flash_attention(self.base.device, self.network.dtype)

    @classmethod
    def supports(cls, request: Request) -> bool:
        return isinstance(request, tuple(cls.readers))

    @classmethod
    def reader(cls, request: Request) -> Reader[Any]:
        return next(read for kind, read in cls.readers.items() if isinstance(request, kind))(
            request
        )

    @classmethod
    def encode(
        cls, item_tokenizer: ItemTokenizer, request: Request
    ) -> tuple[list[Encoded], Remarks]:
        return cls.reader(request).encode(item_tokenizer)

    @classmethod
    def predicts(cls, request: Request) -> bool:
        return cls.reader(request).reads_logits and not isinstance(request, requests.Activations)

    def observe(self, request: Request, batch: Batch) -> Any:
        return self.reader(request).observe(self, batch)

    def reduce(self, request: Request, batch: Batch, base: Callable[[], Any], view: Any) -> Columns:
        reader = self.reader(request)
        return reader.reduce(base() if reader.needs_base else None, view, batch)

    @property
    def num_outputs(self) -> int:
        """The current view's vocabulary."""
        return self.vocabulary.base if self._view == BASE else self.vocabulary.ft

    @property
    def way(self) -> Way:
        """Of decoding, checked on first use. A graph is checked in each view, since it alone
        could read other weights than the view's."""
        pace = self.base.pace
        view = self._view if pace.capture and not self.delta.is_on_demand else FT
        if view not in self._ways:
            # The fine-tune's is first asked for in planning, where no view has been entered.
            with self.view(FT) if self._view == FT else nullcontext():
                self._ways[view] = fastest_way(self.base, pace)
        if self.delta.is_on_demand and self._ways[view].decoder == "graph":
            return Way("paged", "a graph needs a third copy of the weights, and there is no room")
        return self._ways[view]

    def logits(self, batch: Batch) -> Tensor:
        """[wanted positions, the current view's vocabulary]."""
        return self._own_columns(self.forward(batch))

    def logits_by_rows(self, batch: Batch) -> Logits:
        """The same, in bounded memory even if one item has more positions than a batch may."""
        view, step = self._view, self._most_positions(self.batch_tokens)
        if batch.counts.sum() <= step or not self._slices:
            return self.logits(batch)

        def compute(states: Tensor) -> Tensor:
            with nullcontext() if self._view == view != FT else self.view(view, on_demand=True):
                return self._own_columns(logits_of(states, self.network, self.base.any_logits))

        return SlicedLogits(self.base.states(batch), compute, self.num_outputs, step)

    @cached_property
    @quiet()
    def _slices_work(self) -> bool:
        """Not if the model skips its output layer's module, or mixes positions after it."""
        ids, answer = self.base.sample, np.arange(SAMPLE_TOKENS) >= SAMPLE_TOKENS // 2
        item = Encoded(ids, np.flatnonzero(answer), answer.astype(np.int32))
        batch = Batch([[Piece(0, item, 0, len(ids))]])
        try:
            with trying():
                found = logits_of(self.base.states(batch)[1:], self.network, self.base.any_logits)
                error = prediction_error(found.float(), self.forward(batch)[1:].float())
        except Unsupported:
            return False
        return bool(error <= self.base.tolerance)

    def _most_positions(self, tokens: int) -> int:
        return max(1, tokens * LOGITS_PER_TOKEN // max(self.vocabulary))

    def _own_columns(self, logits: Tensor) -> Tensor:
        return logits if len(set(self.vocabulary)) == 1 else logits[:, : self.num_outputs]

    def batches(self, request: Request, batch_tokens: int = 0, fewest: int = 1) -> list[Batch]:
        tokens, (encoded, _) = (
            batch_tokens or self.batch_tokens,
            self.encode(self.item_tokenizer, request),
        )
        if own := self.reader(request).plan(self, encoded, tokens, fewest):
            return own
        positions = self._most_positions(tokens)
        if any(len(item.positions) > positions for item in encoded):
            self._slices = self._slices_work  # checked here, where no hook is on the network
        return self._packed(request, encoded, tokens, positions)

    def _packed(
        self, request: Request, encoded: list[Encoded], tokens: int, positions: int
    ) -> list[Batch]:
        if not self.forward.selects:
            tokens = min(tokens, positions)
        context = self.item_tokenizer.limits.context or sys.maxsize
        # Shared tokens come with their own mask, which knows nothing of windows.
        longest, row = min(self.base.window, context), min(ROW_TOKENS, self.base.widest, context)
        layout = Layout(
            mode=self.mode,
            batch_tokens=tokens,
            batch_positions=positions if self.reader(request).reads_logits else tokens,
            row_tokens=row,
            share_up_to=longest if self.mode == "packed" else 0,
            rope_switch=self.base.rope_switch,
            dense_up_to=self.base.dense_up_to,
        )
        if self.for_cuda and self.mode == "packed":
            layout = replace(
                layout,
                min_prefix_saving=MIN_PREFIX_SAVING_ON_CUDA,
                bucket_up_to=min(context, self.base.widest, self.base.rope_switch),
            )
        batches = plan_batches(encoded, layout)
        if any(batch.shares for batch in batches) and not self.base.sharing_works:
            return plan_batches(encoded, replace(layout, share_up_to=0))
        return batches
