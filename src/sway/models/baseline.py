"""A fine-tune beside its baseline, which is its own base unless the suite names another model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sway.cache import Cache, key_of
from sway.errors import InputError, listing
from sway.events import Events
from sway.models.engines.source import EngineSource
from sway.models.protocol import ModelIdentity, ModelSource, Resident
from sway.models.recorded import RecordedModel
from sway.models.requests import Columns, Generate, LogLikelihood, Predict, Request
from sway.models.scheduler import Scheduler
from sway.models.stamps import Stamp
from sway.models.views import BASE, FT, NUDGED_BASE, View
from sway.results.report import ModelProvenance
from sway.suite.items.recording import Recording


@dataclass(frozen=True)
class Baseline:
    """A model that has been found, to stand where the fine-tune's own base would."""

    name: str
    source: ModelSource
    view: View
    """The one of its own views that is meant."""


@dataclass(frozen=True)
class Sources:
    """The models of a run, found and not yet loaded."""

    model: ModelSource
    baseline: Baseline | None = None

    @property
    def base_name(self) -> str | None:
        return self.baseline.name if self.baseline else self.model.base_name

    @property
    def stamps(self) -> list[Stamp]:
        return [*self.model.stamps, *(self.baseline.source.stamps if self.baseline else ())]

    def identify(self, cache: Cache) -> ModelIdentity:
        own = self.model.identify(cache)
        if self.baseline is None:
            return own
        other = self.baseline.source.identify(cache)
        key = key_of(own.key, other.key) if own.key and other.key else None
        return ModelIdentity(other.ft or other.base, own.ft or own.base, key)

    def alone(self) -> "Sources":
        """The fine-tune beside its own base."""
        return Sources(self.model)

    def supports(self, asked: Request | View) -> bool:
        """Between two separate models there are no weights to scale or scramble."""
        if self.baseline is None:
            return self.model.supports(asked)
        if isinstance(asked, View):
            return asked in (BASE, FT)
        if asked.compares and not isinstance(asked, LogLikelihood):
            return False  # it needs both models' logits or routers at once
        return self.model.supports(asked) and self.baseline.source.supports(asked)


@dataclass
class Served:
    """A model's scheduler, and what it has answered so far, so that probes share that work."""

    scheduler: Scheduler
    measured: dict[tuple[Request, View], Columns] = field(default_factory=dict)

    def measure(self, request: Request, views: Sequence[View]) -> list[Columns]:
        if missing := [v for v in dict.fromkeys(views) if (request, v) not in self.measured]:
            results = self.scheduler.measure(request, missing)
            self.measured |= zip(((request, view) for view in missing), results, strict=True)
        return [self.measured[request, view] for view in views]


@dataclass(frozen=True)
class Pair:
    """Sends each view's work to the model that has it. Two adapters on one base take turns on
    it, a whole request at a time, so the base is loaded once."""

    sources: Sources
    model: Served
    baseline: Served | None = None

    @classmethod
    def of_recording(cls, recording: Recording, events: Events) -> "Pair":
        source = RecordedModel(recording)
        return cls(Sources(source), Served(Scheduler(source, Resident(), events)))

    def beside(self, other: "Pair", view: View) -> "Pair":
        """With a view of the other's model as the baseline."""
        baseline = Baseline(other.sources.base_name or "the baseline", other.sources.model, view)
        return Pair(replace(self.sources, baseline=baseline), self.model, other.model)

    @property
    def provenance(self) -> ModelProvenance:
        own = self.model.scheduler.provenance
        if self.baseline is None:
            return own
        return own.model_copy(update={"new_head": None, "retrained_head": None})

    def alone(self) -> "Pair":
        return Pair(self.sources.alone(), self.model)

    def route(self, view: View) -> tuple[Served, View]:
        other = self.sources.baseline
        if other is None or self.baseline is None or view in (FT, NUDGED_BASE):
            return self.model, view
        if view != BASE:
            raise InputError(
                f"it scales the fine-tune's change to its own base, and the baseline here is "
                f"{other.name}. Run it in a suite that names only the fine-tune."
            )
        return self.baseline, other.view

    def supports(self, asked: Request | View, view: View = FT) -> bool:
        if isinstance(asked, View) or asked.compares:
            return self.sources.supports(asked)
        return self.route(view)[0].scheduler.source.supports(asked)

    def measure(self, request: Request, views: Sequence[View]) -> list[Columns]:
        if self.baseline is None:
            return self.model.measure(request, views)
        return [self._beside_the_baseline(request, view) for view in views]

    def _beside_the_baseline(self, request: Request, view: View) -> Columns:
        served, own_view = self.route(view)
        beside_an_engine = view == BASE and isinstance(self.sources.model, EngineSource)
        if beside_an_engine and isinstance(request, Generate):
            request = replace(request, penalties=False)  # or their absence could pass for a gain
        (own,) = served.measure(request, [own_view])
        if view == BASE and isinstance(request, Predict):
            self._check_labels(served, own["logits"].shape[1], request)
        if view == NUDGED_BASE or not request.compares:
            return own
        baseline, its_view = self.route(BASE)
        return _rebased(request, own, *baseline.measure(request, [its_view]))

    def _check_labels(self, baseline: Served, count: int, request: Predict) -> None:
        def labels(served: Served, outputs: int) -> list[str]:
            return [served.scheduler.model.decode([index]) for index in range(outputs)]

        theirs = labels(baseline, count)
        ours = labels(self.model, self.model.measure(request, [FT])[0]["logits"].shape[1])
        if theirs != ours:
            raise InputError(
                f"the baseline's outputs are {listing(theirs)}, and the fine-tune's are "
                f"{listing(ours)}. Judge each in a run of its own, and use `sway compare`."
            )

    def close(self) -> None:
        for served in filter(None, (self.model, self.baseline)):
            served.scheduler.close()


def _rebased(request: Request, own: Columns, baseline: Columns) -> Columns:
    """The columns of `LogLikelihood`, with the baseline in the place of the model's own base."""
    theirs = {
        name.replace("view", "base", 1): values
        for name, values in baseline.items()
        if name.startswith("view")
    }
    columns = {name: values for name, values in own.items() if not name.startswith("base")} | theirs
    if "token_ids" not in own:  # rewards
        return columns
    tokens = zip(request.items.places, own["token_ids"], baseline["token_ids"], strict=True)
    if place := next((at for at, ours, other in tokens if not np.array_equal(ours, other)), None):
        raise InputError(
            f"{place}: the baseline and the fine-tune read this as different tokens, so their "
            "log-probabilities cannot be compared. Compare their answers, with task_accuracy."
        )
    likeliest = list(zip(baseline["view_likeliest"], own["view_likeliest"], strict=True))
    return columns | {
        "gain": (columns["view"] - columns["base"]) / columns["tokens"],
        "repaired": np.array([np.sum(now & ~was) for was, now in likeliest]),
        "broken": np.array([np.sum(was & ~now) for was, now in likeliest]),
    }
