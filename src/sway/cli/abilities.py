"""Which of the starter suite's probes can run where a model is a server, or only its answers."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from sway import presets
from sway.errors import InputError
from sway.events import Events
from sway.models.locating import locate_pair
from sway.probes.base import ModelProbe, Probe
from sway.probes.generation.common import GenerationProbe
from sway.runner.null_adapter import NullAdapter
from sway.runner.plan import Plan, asks_the_baseline, check_hosts, plan, requests_of
from sway.suite.context import LoadContext
from sway.suite.engines import Engine
from sway.suite.items.questions import is_recorded
from sway.suite.items.recording import Recording
from sway.suite.load import build_suite, checked_probe
from sway.suite.models import Models
from sway.suite.registry import probe_class

_NO_BASE = 'there is no base to compare with. Give one with --base, or a "base_output" in --data'
_RECORDED_FT = "the fine-tune is known only by its recorded answers. To ask more, name the model"
_RECORDED_BASE = "--base holds only answers. To ask more, name the base model itself"
_SERVED = "the servers cannot give what is needed on these items. To ask more, name the adapter"


class LeftOut(Exception):
    """The message reads on from "since"."""


class Abilities:
    """An entry is checked as it would be in a suite, so nothing here goes by its kind's name."""

    def __init__(
        self,
        command: str,
        models: dict[str, Any],
        sample: int | None,
        hosts: Collection[str],
        train: str | None,
        later: Sequence[presets.Entry] = (),
    ) -> None:
        self._context = LoadContext(command, sample=sample)
        # A server that a later entry names counts when keys are handed out.
        probes = [entry.as_probe() for entry in (presets.NULLS, *later)]
        data = {"models": models, "defaults": presets.DEFAULTS, "suite": probes}
        self._suite = build_suite(data, self._context, "")
        self._defaults = self._suite.defaults.model_copy(update={"train": train})
        self._models = own = self._suite.models
        # To ask a server what it can do is already to send it a request.
        check_hosts(self._suite, Plan((), NullAdapter(name="nulls"), tuple(own.both), {}), hosts)
        self._sources = locate_pair(own, Events()) if own.any else None

    def probe(self, entry: presets.Entry) -> Probe:
        """Raises LeftOut if the models cannot answer it, and InputError for a fault of its own."""
        probe = self._checked(entry)
        if probe.needs == "nothing":
            return probe
        for models in self._models.both if asks_the_baseline(probe) else [self._models]:
            if models.recording and not _answers(models.recording, probe):
                raise LeftOut(_RECORDED_FT if models is self._models else _RECORDED_BASE)
        if self._sources is None:
            raise LeftOut(_RECORDED_FT)
        alone = replace(self._suite, probes=(probe,))
        try:
            requests_of(alone, plan(alone).probes, self._sources)
        except InputError:
            raise LeftOut(self._limit) from None
        return probe

    def _checked(self, entry: presets.Entry) -> Probe:
        def checked(models: Models) -> Probe:
            fields = entry.as_probe() | {"enabled": True}
            context = replace(self._context, models=models)
            probe = checked_probe(fields, self._defaults, context, self._suite.source)
            assert isinstance(probe, Probe)
            return probe

        try:
            return checked(self._models)
        except InputError:
            kind = probe_class(entry.kind)
            if self._context.has_weights and self._models.ft:
                raise
            if issubclass(kind, ModelProbe) and not issubclass(kind, GenerationProbe):
                raise LeftOut(self._limit) from None
        # What is wrong whatever the models is the user's to see. This server is never asked.
        server = Engine(url="http://localhost/v1")
        probe = checked(Models(self._models.options, base_engine=server, ft_engine=server))
        raise LeftOut(_NO_BASE if self._lacks_only_a_base(probe) else self._limit)

    def _lacks_only_a_base(self, probe: Probe) -> bool:
        if not isinstance(probe, GenerationProbe) or not probe.has_base:
            return False
        if recording := self._models.recording:
            return _answers(recording, probe)
        return bool(self._models.ft) or is_recorded(probe.questions)

    @property
    def _limit(self) -> str:
        models = self._models
        if not models.ft or models.recording:
            return _RECORDED_FT
        if models.baseline and models.baseline.recording:
            return _RECORDED_BASE
        return _SERVED if self._context.has_base else _NO_BASE


def _answers(recording: Recording, probe: Probe) -> bool:
    """Most of what the probe asks. It may hold a few of a built-in pack's prompts by chance."""
    items = [item for request in probe.measurements() for item in request.items]
    return 2 * sum(map(recording.holds, items)) > len(items)
