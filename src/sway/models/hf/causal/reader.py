"""How a causal model answers one kind of request."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from sway.models.hf.batching import Batch
from sway.models.hf.causal.forward import Forward
from sway.models.hf.causal.generation.checks import Way
from sway.models.hf.output_layer import Logits
from sway.models.hf.tokens import Encoded, ItemTokenizer, Tokens
from sway.models.protocol import Remarks
from sway.models.requests import Columns, Request
from sway.models.views import View
from sway.results.report import ModelProvenance
from sway.stats.arrays import Ints

R = TypeVar("R", bound=Request)


class CurrentView(Protocol):
    network: Any
    forward: Forward
    provenance: ModelProvenance
    base: Any
    item_tokenizer: ItemTokenizer
    batch_tokens: int
    generation_configs: dict[View, Any]
    progress: Callable[[float], None]

    @property
    def generation_config(self) -> Any: ...

    @property
    def way(self) -> Way: ...

    @property
    def num_outputs(self) -> int: ...

    def decode(self, ids: Sequence[int]) -> str: ...

    def logits_by_rows(self, batch: Batch) -> Logits: ...


@dataclass(frozen=True)
class Reader(ABC, Generic[R]):
    needs_base: ClassVar[bool] = True
    """Whether `reduce` compares with the base. If not, it is given None."""
    reads_logits: ClassVar[bool] = True
    """Whether batches must be kept small enough for vocabulary-wide results."""

    request: R

    def adapted(self, tokenizer: Any) -> Request:
        """The request with its items as they are to be tokenised."""
        return self.request

    @abstractmethod
    def positions_in(self, tokens: Tokens) -> Ints:
        """The positions of one item whose outputs are wanted, ascending."""

    def encode(self, item_tokenizer: ItemTokenizer) -> tuple[list[Encoded], Remarks]:
        return item_tokenizer.encode(self.adapted(item_tokenizer.tokenizer), self.positions_in)

    def plan(
        self, model: CurrentView, encoded: Sequence[Encoded], batch_tokens: int, fewest: int
    ) -> list[Batch] | None:
        """Its own batches, if they are not to be packed for one forward pass."""
        return None

    def observe(self, model: CurrentView, batch: Batch) -> Any:
        return model.logits_by_rows(batch)

    def reduce(self, base: Any, view: Any, batch: Batch) -> Columns:
        """To results for each item, in the order of `batch.indices`, unless they are already."""
        return dict(view)
