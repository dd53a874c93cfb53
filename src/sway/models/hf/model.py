"""One loaded network as a `Model`: what every task shares."""

import gc
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, ClassVar

import torch

from sway.models.devices import quiet
from sway.models.hf.base import LoadedBase
from sway.models.hf.batch_size import default_batch_tokens
from sway.models.hf.kernels import FusedLayers, attention_without_plans
from sway.models.hf.products import through_onednn
from sway.models.hf.rounding import fits_in_fp32, lost_to_rounding, nudged
from sway.models.hf.tokens import Encoded, ItemTokenizer
from sway.models.hf.vocabulary import Vocabulary
from sway.models.hf.weight_delta import WeightDelta
from sway.models.memory import is_out_of_memory
from sway.models.protocol import Batch, Remarks
from sway.models.requests import Columns, Generate, Request
from sway.models.views import BASE, FT, View
from sway.results.report import FULL_FINE_TUNE, ModelProvenance, Task


@dataclass(eq=False)
class HFModel(ABC):
    """A subclass is a task: it says how items become inputs, and what a prediction is."""

    task: ClassVar[Task]
    base_type: ClassVar[type[LoadedBase]]

    base: Any
    delta: WeightDelta
    item_tokenizer: ItemTokenizer
    vocabulary: Vocabulary
    provenance: ModelProvenance
    batch_tokens: int = 0
    ft_generation_config: Any = None
    """If the fine-tune has one of its own."""
    precision: str | None = None
    _view: View = FT

    def __post_init__(self) -> None:
        self.network = self.base.network  # in whichever view is current
        self.progress: Callable[[float], None] = lambda share: None
        """Takes the share of the current view's work on the current batch that is done."""
        own = getattr(self.network, "generation_config", None)
        self.generation_configs = {BASE: own, FT: self.ft_generation_config or own}
        device = self.provenance.device or "cpu"
        self.batch_tokens = self.batch_tokens or default_batch_tokens(self.network, device)
        self.for_cuda = device.startswith("cuda")
        """Whether layers are fused and shapes bucketed. Both work anywhere, and pay only there."""

    @classmethod
    @abstractmethod
    def supports(cls, request: Request) -> bool: ...

    @classmethod
    @abstractmethod
    def encode(
        cls, item_tokenizer: ItemTokenizer, request: Request
    ) -> tuple[list[Encoded], Remarks]:
        """Needs no weights. Raises InputError, naming every item that cannot be read."""

    @classmethod
    def predicts(cls, request: Request) -> bool:
        """Whether what is read at a position is about the next token, rather than its own."""
        return False

    @abstractmethod
    def batches(self, request: Request, batch_tokens: int, fewest: int) -> Sequence[Batch]: ...

    @abstractmethod
    def observe(self, request: Request, batch: Any) -> Any:
        """Run the current view on a batch."""

    @abstractmethod
    def reduce(self, request: Request, batch: Any, base: Callable[[], Any], view: Any) -> Columns:
        """From observations to per-item results. The base runs only if `base` is called."""

    @property
    def untrained(self) -> bool:
        return self.delta.is_zero

    @property
    def generation_config(self) -> Any:
        """That of the current view. A scaled or null view is deployed as the fine-tune is."""
        return self.generation_configs[BASE if self._view == BASE else FT]

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.item_tokenizer.tokenizer.decode(list(ids)))

    def token_ids(self, text: str) -> list[int]:
        return list(self.item_tokenizer.tokenizer.encode(text, add_special_tokens=False))

    def lost_to_rounding(self, view: View) -> float:
        return lost_to_rounding(self.delta, view)

    def fits_in_fp32(self) -> bool:
        return fits_in_fp32(self.network, whole_model=self.provenance.method == FULL_FINE_TUNE)

    def close(self) -> None:  # noqa: B027 - it stays resident, for the next run to reuse
        pass

    def remarks(self, request: Request) -> Remarks:
        return self.encode(self.item_tokenizer, request)[1]

    @cached_property
    def _fused(self) -> FusedLayers:
        return FusedLayers(self.network)

    @contextmanager
    def view(self, view: View, *, on_demand: bool = False) -> Iterator[None]:
        """See `WeightDelta.view`."""
        if self._view != FT:
            raise RuntimeError("views do not nest")
        fused = self._fused if self.for_cuda else None
        try:
            self._view = replace(view, nudged=False)
            with quiet(), torch.no_grad(), attention_without_plans(), ExitStack() as changes:
                changes.enter_context(through_onednn(self.network))
                changes.enter_context(self.delta.view(self._view, on_demand=on_demand))
                if fused:
                    changes.enter_context(fused.applied())
                if view.nudged:
                    changes.enter_context(nudged(self.network))
                yield
        finally:
            self._view = FT

    def run(
        self, request: Request, batch: Any, views: Sequence[View], progress: Callable[[float], None]
    ) -> Iterator[Columns]:
        """The views back to back. Only the base's observation and one other are held at a time."""

        def observe(view: View) -> Any:
            # Writing takes a pass for each token, so there a copy of the weights is worth having.
            copied = isinstance(request, Generate) and self.delta.has_room_for_a_copy()
            with self.view(view, on_demand=not copied):
                return self.observe(request, batch)

        key, self.progress = (request.question, batch.key), progress
        recall = partial(self.base.passes.recall, again=any(view.is_null for view in views))
        base = cache(partial(recall, key, partial(observe, BASE)))
        try:
            for view in views:
                yield self.reduce(request, batch, base, base() if view == BASE else observe(view))
            return
        except Exception as error:
            if not (is_out_of_memory(error) or isinstance(error, torch.OutOfMemoryError)):
                raise
        base.cache_clear()
        self.base.passes.give_up()
        gc.collect()
        torch.cuda.empty_cache()
        raise MemoryError
