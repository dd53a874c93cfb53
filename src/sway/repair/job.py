"""What a repair is given: the adapter, the task that must stay, and what must be as in the base."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from sway import presets
from sway.errors import InputError
from sway.heldout import TARGET
from sway.models.hf.adapter.files import Adapter
from sway.repair.splitting import Split, split
from sway.results.report import ModelProvenance, Task
from sway.runner.advice import why_no_repair
from sway.stats.arrays import generator
from sway.suite.context import LoadContext
from sway.suite.items import Items, load_items
from sway.suite.items.questions import Question, with_outputs_as_answers
from sway.suite.load import Suite, suite_from_flags

KEEP_PACK = Path(__file__).with_name("keep.json")


@dataclass(frozen=True)
class Job:
    models: dict[str, Any]
    """As a suite has them."""
    task: Split
    keep: Split
    own_keep: bool
    """Whether the user gave `keep`. If not, the probes' own packs are its test."""
    tolerance: float
    steps: int
    seed: int

    @property
    def has_answers(self) -> bool:
        return isinstance(self.task.test[0], Question)

    @cached_property
    def original(self) -> Suite:
        return self.suite()

    def suite(self, adapter: str | None = None) -> Suite:
        """The starter suite's probes of the task and of harm, on the test items."""
        test = _rows(self.task.test)
        if self.has_answers:
            entries = [presets.accurate(test), presets.stops(test)]
        else:
            entries = [presets.learned(TARGET, test)]
        shown = test if self.has_answers else None
        if self.own_keep:
            if asked := [item for item in self.keep.test if item.text is None]:
                entries.append(presets.ordinary(shown, _rows(asked)))
            if scored := [item for item in self.keep.test if item.has_answer]:
                entries.append(presets.kept(_rows(scored)))
        else:
            entries += [presets.ordinary(shown), presets.kept()] if shown else [presets.kept()]
        nulls = replace(presets.NULLS, fields={"enabled": False})
        ft = self.models["ft"] | ({"adapter": adapter} if adapter else {})
        data = {
            "models": self.models | {"ft": ft},
            "defaults": presets.DEFAULTS | {"seed": self.seed},
            "suite": [entry.as_probe() | {"name": entry.kind} for entry in (nulls, *entries)],
        }
        return suite_from_flags("sway repair", data)


def _rows(items: Any) -> list[dict[str, Any]]:
    return [item.model_dump(mode="json", exclude_none=True) for item in items]


def split_keep(name: str | None, seed: int) -> Split:
    items = with_outputs_as_answers(load_items(name or str(KEEP_PACK), Question, LoadContext()))
    parts = split(items, generator(seed, "keep"), "--keep")
    if name is not None:
        return parts
    return Split(
        Items([*parts.fit, *parts.test], parts.fit.places + parts.test.places),
        parts.select,
        parts.test,
    )


def check_repairable(adapter: Adapter, task: Task | None) -> None:
    kind = ModelProvenance(
        task=task or "causal", method=adapter.method, on_experts=adapter.on_experts
    )
    if reason := why_no_repair(kind):
        raise InputError(f"{adapter.name}: {reason}")
