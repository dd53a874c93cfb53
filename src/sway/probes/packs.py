"""Asking a built-in pack only until the verdict is certain."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar, Self, cast

import numpy as np
from pydantic import PrivateAttr, ValidationInfo, model_validator

from sway.models.requests import Columns, Request, joined
from sway.models.views import FT, View
from sway.probes.base import Finding, Probe, ProbeContext
from sway.results.report import EarlyStop
from sway.stats.curtailment import FIRST_LOOK, LAST_LOOK, first_rows
from sway.suite.context import LoadContext
from sway.suite.items import Items


class StopsEarly(Probe):
    stop_early: bool = False
    """Stop asking sway's own items once 99% sure of the verdict that all would give. Your own are
    always all asked. `sway compare` then has fewer items to pair, and `sway sweep` asks all."""


class PackProbe(StopsEarly):
    """A probe whose items are a built-in pack, unless the user gives their own."""

    pack_field: ClassVar[str]

    _is_a_part: bool = PrivateAttr(False)

    @property
    def asks_the_pack(self) -> bool:
        return self.pack_field not in self.model_fields_set

    @property
    def all_items(self) -> Items[Any]:
        return cast("Items[Any]", getattr(self, self.pack_field))

    @model_validator(mode="after")
    def _has_a_pack_to_stop_in(self, info: ValidationInfo) -> Self:
        if self.stop_early and not self.asks_the_pack:
            self.note_idle(["stop_early"], self.model_fields_set, LoadContext.of(info).note)
        return self

    def looks(self, context: ProbeContext) -> Sequence[float]:
        """The shares of the pack after which it may stop."""
        return FIRST_LOOK, LAST_LOOK

    @abstractmethod
    def assess_all(self, context: ProbeContext) -> Finding:
        """On all the items that this probe holds."""

    @abstractmethod
    def is_certain(self, context: ProbeContext, pack: Items[Any]) -> bool:
        """Whether the whole pack would get the verdict that this probe's part of it gets."""

    def assess(self, context: ProbeContext) -> Finding:
        if not (self.stop_early and self.asks_the_pack):
            return self.assess_all(context)
        context = remembering(context)
        if part := self.certain_part(context):
            stop = EarlyStop(asked=len(part.all_items), of=len(self.all_items))
            return replace(part.assess_all(context), early_stop=stop)
        return self.assess_all(context)

    def certain_part(self, context: ProbeContext) -> Self | None:
        """This probe on the items of the first look that is enough, if one is."""
        for share in self.looks(context):
            part = self.part(share, context.seed)
            if part.is_certain(context, self.all_items):
                return part
        return None

    def part(self, share: float, seed: int) -> Self:
        """On that share of the pack, and without what was worked out from all of it."""
        pack, part = self.all_items, self.model_copy()
        fields = vars(part)
        for cached in fields.keys() - type(self).model_fields.keys():
            del fields[cached]
        fields[self.pack_field] = pack.take(first_rows(pack.ids, pack.topics, share, seed).tolist())
        part._is_a_part = True
        return part


def remembering(context: ProbeContext) -> ProbeContext:
    """In which a later look asks only for the items that are new, even with the cache off."""
    return cast("ProbeContext", _Remembering(context))


class _Remembering:
    def __init__(self, context: ProbeContext) -> None:
        self._context = context
        self._known: dict[tuple[object, View], Columns] = {}
        self.witness_results = cache(context.witness_results)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def measure(self, measurement: Request, view: View = FT) -> Columns:
        return self.measure_views(measurement, [view])[0]

    def measure_views(self, measurement: Request, views: Sequence[View]) -> list[Columns]:
        items, question = measurement.items, measurement.question
        keys = [(question, *own) for own in zip(items.ids, items.content_hashes, strict=True)]
        lacking = defaultdict(list)  # views that lack the same rows share a pass of the base
        for view in views:
            rows = tuple(row for row, key in enumerate(keys) if (key, view) not in self._known)
            if rows:
                lacking[rows].append(view)
        for rows, own in lacking.items():
            results = self._context.measure_views(measurement.on(np.array(rows)), own)
            for view, columns in zip(own, results, strict=True):
                for at, row in enumerate(rows):
                    one = {name: values[at : at + 1] for name, values in columns.items()}
                    self._known[keys[row], view] = one
        return [joined([self._known[key, view] for key in keys]) for view in views]
