"""Where a run's language model comes from, on one rank or on several."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sway.backends.lm.measurement import Measurement
from sway.backends.lm.sources import Sources
from sway.backends.team import Team
from sway.cache import Cache, cache_folder
from sway.events import Events
from sway.runner.plan import Plan, locate_models
from sway.suite.load import Suite
from sway.suite.spec import LoadOptions

if TYPE_CHECKING:
    from sway.backends.lm.loading import Loader
    from sway.backends.lm.model import LanguageModel

Saving = tuple[str, bool] | None
"""The model's cache key, and whether null draws are saved too."""


class Host:
    """Loads models from their files. Runs that share a host share one loaded base."""

    def __init__(self, *, share_passes: bool = False) -> None:
        self._share_passes = share_passes
        self._loader: Loader | None = None

    def locate(self, suite: Suite, work: Plan, events: Events, *, trusted: bool) -> Sources:
        return locate_models(suite, work, events, trusted=trusted)

    def open(
        self,
        sources: Sources,
        options: LoadOptions,
        measurements: Sequence[Measurement],
        events: Events,
        saving: Saving,
    ) -> "LanguageModel":
        team = Team.current or Team()
        team.broadcast(("load", sources, options, saving))
        found = self._attempt(team, sources, options, measurements, events, saving)
        for error in team.gather(found if isinstance(found, Exception) else None):
            if error is not None:
                raise found if isinstance(found, Exception) else error
        assert not isinstance(found, Exception)
        return found

    def serve(self, team: Team) -> None:
        """The life of every rank but 0: load what it loads, and take a share of its batches."""
        model: Any = None
        while (order := team.broadcast()) is not None:
            if order[0] == "load":
                _, sources, options, saving = order
                model = self._attempt(team, sources, options, (), Events(), saving)
                team.gather(model if isinstance(model, Exception) else None)
            else:
                team.gather(model.measure_share(*order[1:]))

    def _attempt(
        self,
        team: Team,
        sources: Sources,
        options: LoadOptions,
        measurements: Sequence[Measurement],
        events: Events,
        saving: Saving,
    ) -> "LanguageModel | Exception":
        """An error is returned, since every rank must answer."""
        from sway.backends.lm.loading import Loader
        from sway.backends.lm.reuse import SavedBatches

        self._loader = self._loader or Loader(share_passes=self._share_passes)
        try:
            model = self._loader.load(sources, options, measurements, events)
        except Exception as error:
            return error
        model.team = team
        model.saved = saving and SavedBatches(Cache(cache_folder(), events), *saving)
        return model
