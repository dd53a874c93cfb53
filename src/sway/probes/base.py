"""What a probe is: fields, a statistic, and the criteria by which it is to be judged."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from sway.audit.training_data import TrainingData
from sway.errors import plural
from sway.events import Events
from sway.models.embeddings import SentenceEncoder
from sway.models.requests import Columns, Request
from sway.models.views import FT, View
from sway.probes.criteria import Criterion, NoTopicWorse
from sway.probes.symptoms import Fault, Symptoms
from sway.results.exhibits import Exhibit
from sway.results.record import Record
from sway.results.report import (
    Category,
    EarlyStop,
    ItemValue,
    ModelProvenance,
    ProbeResult,
    Verdict,
)
from sway.results.text import excerpt
from sway.scorers.base import Scorer
from sway.scorers.scoring import ScoringContext
from sway.stats.arrays import Floats, Ints
from sway.stats.segments import rows_by_name
from sway.suite.context import LoadContext
from sway.suite.items import Items
from sway.suite.items.recording import Recording
from sway.suite.models import Models
from sway.suite.problems import located
from sway.suite.registry import question_in
from sway.suite.spec import ProbeSpec

MOST_UNMEASURED = 0.1
"""Items seldom go unmeasured at random. Up to this share, even if all were bad, a figure on the
rest is off by less than the interval on a hundred items allows for."""

USUAL_TOLERANCE = 0.05
"""By so much a share of answers may fall, where the user has set no limit of their own."""

Artifact = bytes | Callable[[Path], object]
"""A small file's content, or a function that writes a file of any size at the given path."""


class ProbeContext(ScoringContext, Protocol):
    """What a probe may ask for. Work that two probes ask for is done once."""

    seed: int
    models: Models
    events: Events
    saves: bool
    """Whether artifacts will be written. If not, a function among them is never called."""

    def rng(self, purpose: str) -> np.random.Generator:
        """A generator that depends only on the suite's seed and the purpose."""

    def measure(self, measurement: Request, view: View = FT) -> Columns:
        """Per-item results of one view of the model, beside the base."""

    def measure_views(self, measurement: Request, views: Sequence[View]) -> list[Columns]:
        """The same for several views, which share each pass of the base."""

    def embed(self, texts: Sequence[str], model: str) -> NDArray[np.float32]:
        """One sentence embedding for each text, as the encoder gives it."""

    def encoder(self, model: str, revision: str | None = None) -> SentenceEncoder:
        """The sentence encoder behind `embed`, whose `identity` says exactly which it is."""

    def stream(self, request: Request, view: View) -> Iterator[tuple[list[int], Columns]]:
        """For results too large to hold: each batch's items and columns. An item may come twice."""

    def alone(self) -> "ProbeContext":
        """The fine-tune beside its own base, whatever the suite's baseline is."""

    def at_checkpoint(self, path: str, requests: Sequence[Request]) -> "ProbeContext":
        """The same base under another fine-tune. Going from one to the other reloads that."""

    def other(self, models: Models) -> AbstractContextManager["ProbeContext"]:
        """One of the probe's `other_models`, for as long as the block lasts."""

    def supports(self, asked: Request | View, view: View = FT) -> bool:
        """Whether the model has a view, or can answer a request in `view`."""

    def witness_results(self) -> Sequence[tuple["Probe", ProbeResult]]:
        """Each of the probe's `witnesses`, judged on this probe's models."""

    def decode(self, ids: Sequence[int]) -> str: ...

    def token_ids(self, text: str) -> list[int]: ...

    @property
    def provenance(self) -> ModelProvenance: ...

    @property
    def precision(self) -> str | None:
        """How the weights were saved, such as bf16 or Q4_0, if that is known."""

    @property
    def untrained(self) -> bool:
        """Whether the fine-tune's change to the weights is exactly zero."""


class TooLittleData(Exception):
    """Raised by a probe that cannot be judged. The message says how much more it needs."""


class Evidence(Record):
    """The base of each kind's typed details."""


class CalibratedEvidence(Evidence):
    z_by_rank: dict[str, float | None] = {}
    """z against nulls enlarged by each of `rank_multipliers`. The runner fills it in."""


@dataclass(frozen=True)
class Unmeasured:
    """Items that say nothing either way. With too many of them, the runner lets nothing pass."""

    count: int
    of: int
    why: str
    """Reads on from "12 of 100 items were not judged, since"."""
    advice: str


@dataclass(frozen=True, kw_only=True)
class Finding:
    """What a probe measured. The runner turns it into a verdict."""

    raw: float | None
    criteria: Sequence[Criterion]
    """All must hold for a pass. The first that decides the verdict words the message."""
    evidence: Evidence
    ci_95: tuple[float, float] | None = None
    statistic: str | None = None
    """What `raw` is, where only the model could tell."""
    remark: str = ""
    """A clause added to the message, whatever the verdict."""
    advice: str = ""
    """For a fail or a warn, where the evidence says more than the kind's own `advice`."""
    items: Sequence[ItemValue] = ()
    exhibits: Sequence[Exhibit] = ()
    artifacts: Mapping[str, Artifact] = field(default_factory=dict)
    """Files to save under `--out`, by relative path."""
    unmeasured: Sequence[Unmeasured] | None = None
    """For each reason, the items that the figures and criteria leave out. Unset: the probe's."""
    symptoms: Symptoms | None = None
    """What may explain a fail or a warn. The evidence must then have a `cause`."""
    faults: Sequence[Fault] = ()
    """The bad answers behind a fail, the worst kind first."""
    early_stop: EarlyStop | None = None
    conclude: Callable[[Verdict], "Finding"] | None = None
    """For words that depend on the verdict: gives the finding to report, once that is settled."""


@dataclass(frozen=True)
class PerItem:
    measured: NDArray[Any]
    """What the model did on each of the result's `items`. Two runs' rows are swapped."""
    labels: NDArray[Any]
    """What is true of each item whatever the model. The baseline's are used."""
    statistic: Callable[[NDArray[Any], NDArray[Any]], float]
    inflation: float = 1.0
    """How many times the statistic's variance may exceed that of independent items."""
    scores: Callable[[NDArray[Any], NDArray[Any]], Floats] | None = None
    """How well it did on each item, so that topics can be compared. Without this, they are not."""


class Probe(ProbeSpec):
    """A kind of probe. Subclass it, and register it in the `sway.probes` entry-point group."""

    category: ClassVar[Category | None]
    evidence_type: ClassVar[type[Evidence]] = Evidence
    other_evidence_types: ClassVar[tuple[type[Evidence], ...]] = ()
    """What it gives instead for some models."""
    version: ClassVar[int] = 1
    """Raise it whenever the same inputs would give other numbers."""
    advice: ClassVar[Mapping[str, str]] = {}
    """The likely cause and the next step, by the name of the unmet check; under "" for any."""
    takes_a_baseline: ClassVar[bool] = False
    """Whether any model will do as its base. If not, it always gets the fine-tune's own."""
    keeps_copies: ClassVar[bool] = False
    """Whether repeated rows are part of what it studies. If not, each item counts once."""
    held_out_fields: ClassVar[tuple[str, ...]] = ()
    """Fields whose items must not have been trained on. Copies of training rows are left out."""
    saves_its_result: ClassVar[bool] = True
    """Whether its whole result may be cached. What its models work out is cached either way."""

    min_effect: float = Field(0.0, ge=0)
    """The smallest change in `raw` between two runs that matters."""

    _training_data: TrainingData | None = PrivateAttr(None)

    @field_validator("*")
    @classmethod
    def _count_copies_once(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, Items) or cls.keeps_copies:
            return value
        distinct = value.without_copies(by_other_columns=cls._reads_other_columns(info.data))
        if copies := len(value) - len(distinct):
            kept = set(distinct.places)
            first = next((place for place in value.places if place not in kept), value.places[0])
            LoadContext.of(info).note(
                f"Left out {plural(copies, 'row')} that only repeat another, the first at {first}."
            )
        return distinct

    @model_validator(mode="after")
    def _leave_out_leaks(self, info: ValidationInfo) -> Self:
        """Before a kind's own validators, so that nothing is ever worked out from a leaked item."""
        context = LoadContext.of(info)
        if context.train and (names := self._kept_from_training(context)):
            with located():
                self._training_data = data = TrainingData.of(context)
            for name in names:
                if isinstance(items := getattr(self, name, None), Items):
                    vars(self)[name] = data.leave_out_leaks(name, items, context)
        return self

    def _kept_from_training(self, context: LoadContext) -> tuple[str, ...]:
        return self.held_out_fields

    @property
    def training_data(self) -> TrainingData | None:
        """None unless the suite names it, and the probe has held-out items."""
        return self._training_data

    @classmethod
    def _reads_other_columns(cls, earlier_fields: Mapping[str, Any]) -> bool:
        return False

    @property
    def plain_question(self) -> str:
        """What it asks, so that "yes" is good news. By default, how its docstring starts."""
        return question_in(type(self))

    @property
    def statistic(self) -> str:
        """What `raw` is, in a few words."""
        return "value"

    @property
    def better(self) -> Literal["higher", "lower"] | None:
        """Which way `raw` improves, if either."""
        return "higher"

    @property
    def topic_tolerance(self) -> float:
        """By how much one topic may get worse, than under the base or in an earlier run."""
        return self.min_effect

    def no_topic_worse(
        self,
        items: Items[Any],
        units: Ints,
        after: Floats,
        before: Floats | None = None,
        what: str = "",
    ) -> NoTopicWorse:
        """For values of which more is better. Without `before`, `after` is each item's gain."""
        return NoTopicWorse(
            topics=items.topics,
            units=units,
            after=after,
            before=before,
            margin=self.topic_tolerance,
            what=what,
        )

    @property
    def needs(self) -> Literal["nothing", "model", "fine_tune"]:
        """What the suite's `models` must provide."""
        return "fine_tune" if self.measurements() else "nothing"

    @property
    def to_read_the_model(self) -> str:
        """If it needs nothing as it is written: how it can be made to run the suite's model."""
        return ""

    def measurements(self) -> Sequence[Request]:
        """What `assess` will ask of the language model, so that its items are checked first."""
        return ()

    def optional_measurements(self) -> Sequence[Request]:
        """What it will also ask, if the model `supports` that."""
        return ()

    def recordings(self) -> Mapping[View, Recording]:
        """Answers in its own items, which stand for the fine-tune or for the base."""
        return {}

    def scorers(self) -> Sequence[Scorer]:
        """Those that it will use, so that they are prepared before a model loads, and hashed."""
        return ()

    def other_models(self, models: Models) -> Sequence[Models]:
        """Those that it runs beside the suite's `models`, so that they are checked first."""
        return [models.judge] if models.judge and self.asks_the_judge else ()

    @property
    def asks_the_judge(self) -> bool:
        return any(scorer.asks_the_judge for scorer in self.scorers())

    def witnesses(self, others: Sequence["Probe"]) -> Sequence["Probe"]:
        """Those of the suite's other probes whose results may bear on its own verdict.

        They are judged when it asks, so neither their order nor `--only` changes its result.
        """
        return ()

    def unmeasured(self, context: ProbeContext) -> Sequence[Unmeasured]:
        """The items that are no evidence, where its finding does not say which."""
        return ()

    def identify_file(self, path: Path, content_hash: Callable[[Path], str]) -> object:
        """What a file that a field names stands for in the cache key."""
        return content_hash(path)

    @classmethod
    def per_item(cls, result: ProbeResult) -> PerItem | None:
        """How `raw` follows from a saved result's items, for `sway compare`. None for a mean."""
        return None

    @abstractmethod
    def assess(self, context: ProbeContext) -> Finding:
        """Measure, reduce, and say by what the result is to be judged."""


class ModelProbe(Probe):
    """A probe that can run items through the language model."""

    inherits: ClassVar[tuple[str, ...]] = ("alpha", "truncate")

    truncate: bool = False
    """Keep the end of an item that is longer than the model's context, instead of refusing it."""


def item_values(items: Items[Any], values: Floats, prefix: str = "") -> list[ItemValue]:
    """Per-item values under the ids by which runs are paired. NaN leaves an item out."""
    return [
        ItemValue(
            id=prefix + name,
            content=None if name == content else prefix + content,
            text=excerpt(row.plain, 60),
            topic=row.topic,
            group=row.group and prefix + row.group,
            value=value,
        )
        for name, content, row, value in zip(
            items.ids, items.content_hashes, items, values.tolist(), strict=True
        )
        if not math.isnan(value)
    ]


def rows_by_topic(items: Items[Any]) -> dict[str, Ints]:
    """Empty if no item has a topic."""
    return rows_by_name(items.topics)
