"""What sway needs of a model, wherever it runs. Only the scheduler calls one."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

from sway.cache import Cache
from sway.events import Events
from sway.models.requests import Columns, Request
from sway.models.stamps import Stamp
from sway.models.views import View
from sway.results.report import ModelProvenance, Task


class Remarks(NamedTuple):
    """What reading a request's items showed."""

    notes: list[str]
    has_chats: bool


class ItemPreview(NamedTuple):
    """One item as the model reads it."""

    place: str
    runs: list[tuple[str, bool]]
    """Its text, in pieces that are scored or not."""
    tokens: int
    scored: int
    scores_next: bool
    """Whether the prediction of the token after its end is scored."""


class Preview(NamedTuple):
    items: list[ItemPreview]
    notes: list[str]


class ModelIdentity(NamedTuple):
    base: str | None = None
    ft: str | None = None
    key: str | None = None
    """Stands for all that shapes the model's answers. With none, nothing is cached."""
    base_key: str | None = None
    """The same for the base's answers, which are then shared between its fine-tunes."""


class Batch(Protocol):
    @property
    def indices(self) -> list[int]:
        """The request's items in this batch, in the order in which their results come."""

    @property
    def key(self) -> str:
        """A hash of exactly what the model reads."""


@runtime_checkable
class DivisibleBatch(Batch, Protocol):
    """A batch whose items give the same results in any company, so that each is cached alone."""

    def take(self, rows: Sequence[int]) -> Batch: ...


class Model(Protocol):
    @property
    def provenance(self) -> ModelProvenance: ...

    @property
    def batch_tokens(self) -> int: ...

    @property
    def untrained(self) -> bool: ...

    @property
    def precision(self) -> str | None:
        """How its weights were saved, such as bf16 or Q4_0, if that is known."""

    def decode(self, ids: Sequence[int]) -> str: ...

    def token_ids(self, text: str) -> list[int]:
        """An engine may put its start token first."""

    def remarks(self, request: Request) -> Remarks: ...

    def lost_to_rounding(self, view: View) -> float:
        """The share of a scaled view's change that its weights' precision cannot hold."""

    def fits_in_fp32(self) -> bool: ...

    def close(self) -> None:
        """End whatever it started outside this process."""

    def batches(self, request: Request, batch_tokens: int, fewest: int) -> Sequence[Batch]:
        """The items, laid out as this model can read them. The same on every rank.

        Where a batch takes long, there are to be at least `fewest`, so that no rank is idle.
        """

    def run(
        self, request: Request, batch: Any, views: Sequence[View], progress: Callable[[float], None]
    ) -> Iterator[Columns]:
        """Each view's results on one of its batches. Raises MemoryError if that is too large.

        `progress` may be told what share of the current view's work is done.
        """


@runtime_checkable
class OverlappingModel(Protocol):
    """A model that starts on later batches while an earlier one finishes, as a server can."""

    def run_all(
        self, request: Request, work: Sequence[tuple[Any, View]], advance: Callable[[float], None]
    ) -> Generator[Columns, None, None]:
        """The results of each batch and view, in order. Each counts as one step of `advance`."""


@dataclass
class Resident:
    """What stays in memory from one model to the next, such as the base under many adapters."""

    keep_base_passes: bool = False
    base: Any = None
    model: Model | None = None
    loaded_by: object = None
    """The scheduler that `model` belongs to."""
    busy: bool = False
    """Whether a request is under way."""


class ModelSource(Protocol):
    """A model that has been found, and not yet loaded. It is sent to the other ranks."""

    @property
    def base_name(self) -> str | None: ...

    @property
    def task(self) -> Task: ...

    @property
    def in_process(self) -> bool:
        """If not, it takes no resident model's place, and only the first rank talks to it."""

    @property
    def stamps(self) -> Sequence[Stamp]:
        """Its local files, as they were when it was found."""

    def identify(self, cache: Cache) -> ModelIdentity: ...

    def supports(self, asked: Request | View) -> bool: ...

    def preview(self, requests: Sequence[Request], count: int) -> list[Preview]:
        """The first rows of each request, as the model will read them. Loads no weights."""

    def load(self, requests: Sequence[Request], events: Events, resident: Resident) -> Model:
        """Refuses any of the requests' items first, where it can, before the slow part."""
