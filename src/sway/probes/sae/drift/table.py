"""Chains given as a table of cosines."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Annotated, Any, ClassVar, Self

from pydantic import ConfigDict, PlainSerializer, PlainValidator, ValidationInfo, model_validator

from sway.errors import InputError, listing, quoted
from sway.probes.sae.drift.cells import ARMS, Chains, Step
from sway.probes.sae.drift.evidence import Layer
from sway.suite.context import LoadContext
from sway.suite.items import Items, load_items
from sway.suite.items.rows import Label, Row
from sway.suite.items.selection import Selection, cells, check_selection, selects
from sway.suite.items.source import ItemSource
from sway.suite.problems import located

_SLACK = 1e-4
"""How far rounding may carry a cosine from 1."""


class DriftRow(Row):
    """One chain at one step. Any other column is kept, for `where` to select by."""

    model_config = ConfigDict(extra="allow")

    can_be_sampled: ClassVar[bool] = False

    chain: Label
    """`real`, or the word `null`. Rows of any other chain are ignored."""
    seed: Label | None = None
    """Tells an arm's chains apart."""
    step: int | None = None
    """0 is the SAE that the chain starts from."""
    dec_cos: float | None = None
    """The mean cosine between this step's decoder rows and step 0's."""
    layer: Label | None = None
    """Each layer is judged on its own."""

    @classmethod
    def adapt(
        cls, record: dict[str, Any], mapped: Collection[str], note: Callable[[str], None]
    ) -> dict[str, Any]:
        if "chain" not in record and "dec_cos" in record:
            raise ValueError(
                '"chain" is empty. Write real, or null as text: pandas reads that word as a '
                "missing value unless keep_default_na=False."
            )
        chain = str(record.get("chain", "")).strip().lower()
        if chain and chain not in ARMS:
            note(f"rows of the chain {quoted(chain)} are ignored, since it is not real or null")
            return {"chain": chain}
        return record

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.chain.lower() not in ARMS:
            return self
        if self.seed is None or self.step is None or self.dec_cos is None:
            missing = [name for name in ("seed", "step", "dec_cos") if getattr(self, name) is None]
            raise ValueError(f"it has no {listing(map(quoted, missing))}. Fill it in.")
        if self.step < 0:
            raise ValueError(f'"step" is {self.step}. Count steps from 0.')
        if abs(self.dec_cos) > 1 + _SLACK:
            raise ValueError(f'"dec_cos" is {self.dec_cos:g}. Give a cosine, from -1 to 1.')
        if self.step == 0 and self.dec_cos < 1 - 100 * _SLACK:
            raise ValueError(
                f'"dec_cos" is {self.dec_cos:g} at step 0, where it must be 1. Give the cosine '
                "with step 0, and number the first retraining 1."
            )
        return self


def selected(tables: Sequence[Items[DriftRow]], where: Selection | None) -> Items[DriftRow]:
    """A row with nothing in a column is kept, as is usual for null chains that all arms share."""
    rows = Items([row for t in tables for row in t], [place for t in tables for place in t.places])
    if where is None:
        return rows
    check_selection('"where"', where, rows)
    kept = rows.take(
        index
        for index, row in enumerate(rows)
        if selects({name: values for name, values in where.items() if cells(row, name)}, row)
    )
    for arm in ARMS:
        own = [row for row in rows if row.chain.lower() == arm]
        if own and not any(row.chain.lower() == arm for row in kept):
            has = "; ".join(f"{quoted(name)} {_values(own, name)}" for name in where)
            raise ValueError(f'"where" leaves no {arm} chain, whose rows have {has}. List one too.')
    return kept


def further_columns(rows: Sequence[DriftRow]) -> dict[str, str]:
    """Those that hold several labels, and so may tell studies apart, each with its labels."""
    names = {name for row in rows for name in row.model_extra or {}}
    return {
        name: _values(rows, name)
        for name in sorted(names)
        if 1 < len({cell for row in rows for cell in cells(row, name)}) <= max(2, len(rows) // 4)
    }


def _values(rows: Sequence[DriftRow], column: str) -> str:
    return listing(sorted({quoted(cell) for row in rows for cell in cells(row, column)}), 6)


def read_table(rows: Items[DriftRow]) -> Chains:
    steps: dict[tuple[Layer, int], Step] = {}
    seen: dict[tuple[object, ...], str] = {}
    layered = any(row.layer is not None for row in rows)
    problems = []
    for row, where in zip(rows, rows.places, strict=True):
        if row.seed is None or not row.step or row.dec_cos is None:
            continue
        arm, seed, layer = row.chain.lower(), str(_number(row.seed)), _number(row.layer)
        if layered and layer is None:
            problems.append(f'{where}: it has no "layer", and other rows do. Fill it in.')
        elif (key := (arm, seed, layer, row.step)) in seen:
            problems.append(
                f"{where}: {arm} seed {seed} at step {row.step} is already at {seen[key]}. "
                'Remove one, or tell them apart by "seed" or "layer".'
            )
        else:
            seen[key] = where
            step = steps.setdefault((layer, row.step), Step())
            getattr(step, arm)[seed] = 1 - min(row.dec_cos, 1.0)
    if problems and (further := further_columns(rows)):
        has = "; ".join(f"{quoted(name)} has {values}" for name, values in further.items())
        problems[1:] = [
            f'The table may hold several studies: {has}. Choose one with "where", '
            f"as in {{{next(iter(further))}: VALUE}}."
        ]
    if problems:
        raise InputError(*problems)
    return Chains(steps)


def _number(label: str | None) -> Layer:
    """3 and 3.0 are one layer, or one seed."""
    whole = re.fullmatch(r"(-?\d{1,18})(\.0*)?", label or "")
    return int(whole[1]) if whole else label


def _tables(value: Any, info: ValidationInfo) -> Items[DriftRow] | None:
    """One source of rows, or a list of files."""
    if value is None:
        return None
    several = (
        isinstance(value, list)
        and value
        and all(isinstance(v, str) or (isinstance(v, dict) and "path" in v) for v in value)
    )
    with located():
        tables = [
            load_items(v, DriftRow, LoadContext.of(info)) for v in (value if several else [value])
        ]
    return selected(tables, None)


_Written = Items[DriftRow] | list[str | ItemSource] | None
_Serialised = PlainSerializer(lambda rows: rows and rows.digest)
Tables = Annotated[
    Items[DriftRow] | None, PlainValidator(_tables, json_schema_input_type=_Written), _Serialised
]
