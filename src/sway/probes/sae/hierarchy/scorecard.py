"""The scorecard of `sway selftest`: conditions, their margins, and the ranking."""

import math
import operator
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from sway.results.record import Record

Relation = Literal[">=", ">", "<=", "<"]
Role = Literal["metric", "blind_spot", "flag", "detector"]
_ROLES: tuple[tuple[float, Role], ...] = (
    (12, "metric"),
    (15, "blind_spot"),
    (17, "flag"),
    (math.inf, "detector"),
)
_COMPARE = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}


class Condition(Record):
    what: str
    value: float | None
    """Null if it could not be measured, which fails."""
    relation: Relation
    limit: float | None
    holds: bool
    margin: float
    """The room to spare, over the larger of value and limit. Negative on the wrong side."""


class ScoredCheck(Record):
    number: int
    name: str
    role: Role
    """A blind spot passes when the plain metrics miss it. A flag reports without cutting."""
    passed: bool
    margin: float
    """That of its tightest condition."""
    conditions: list[Condition]
    """Tightest first."""
    facts: dict[str, bool]
    """What must also be so, and has no margin."""


class Scorecard(Record):
    sway_version: str
    seed: int
    passed: int
    total: int
    checks: list[ScoredCheck]
    """Failures first, and then by rising margin."""
    known_limits: dict[str, str]
    detectors: list[ScoredCheck] = []
    """The blind spots again, in a world where they can be seen. `total` does not count these."""


def compare(what: str, value: Any, relation: Relation, limit: Any) -> Condition:
    value, limit = float(value), float(limit)
    room = (value - limit) * (1 if ">" in relation else -1) / (max(abs(value), abs(limit)) or 1)
    return Condition(
        what=what,
        value=value if math.isfinite(value) else None,
        relation=relation,
        limit=limit if math.isfinite(limit) else None,
        holds=math.isfinite(room) and _COMPARE[relation](value, limit),
        margin=room if math.isfinite(room) else -1.0,
    )


def scored(number: int, name: str, found: Iterable[Condition | tuple[str, Any]]) -> ScoredCheck:
    parts = list(found)
    conditions = [part for part in parts if isinstance(part, Condition)]
    conditions.sort(key=lambda condition: (condition.holds, condition.margin))
    facts = {part[0]: bool(part[1]) for part in parts if isinstance(part, tuple)}
    return ScoredCheck(
        number=number,
        name=name,
        role=next(role for last, role in _ROLES if number <= last),
        passed=all(facts.values()) and all(condition.holds for condition in conditions),
        margin=conditions[0].margin if all(facts.values()) else min(conditions[0].margin, -1.0),
        conditions=conditions,
        facts=facts,
    )


Found = Iterator[Condition | tuple[str, Any]]
