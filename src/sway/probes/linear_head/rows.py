"""A labelled example, and the checks that a whole set of them must pass."""

import difflib
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, ConfigDict

from sway.errors import listing, plural, quoted
from sway.suite.items import Items
from sway.suite.items.rows import Label, Row, Text
from sway.suite.items.selection import TRUTH

_LARGEST = 1e30


def _split_tags(value: Any) -> Any:
    """A cell may hold `a; b`, `a, b`, `a|b`, or the `['a', 'b']` that pandas writes."""
    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    with suppress(ValueError, RecursionError):
        if isinstance(tags := json.loads(value), list):
            return tags
    parts = re.split(r"[,;|]|'\s+'", value.strip().removeprefix("[").removesuffix("]"))
    return [tag for part in parts if (tag := part.strip(" '\""))]


def _vector(value: Any) -> list[float]:
    """One problem for a bad vector, and not one for each of its numbers."""
    if isinstance(value, str):
        value = re.split(r"\s*,\s*|\s+", value.strip("[] \n"))
    try:
        vector = np.array(value, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        vector = np.empty(0)
    if vector.ndim != 1 or not vector.size:
        raise ValueError("it must be one flat list of numbers, such as [0.1, -0.3]. Export it so.")
    if len(bad := np.flatnonzero(~(np.abs(vector) < _LARGEST))):
        raise ValueError(
            f"number {bad[0] + 1} is {quoted(value[bad[0]])}, and all must be finite and under "
            f"{_LARGEST:g}. Embed this row again, or remove it."
        )
    numbers: list[float] = vector.tolist()
    return numbers


Vector = Annotated[list[float], BeforeValidator(_vector)]


class Example(Row):
    """A text and its label. Any other column is kept, for `subsets` to select by."""

    model_config = ConfigDict(extra="allow")

    aliases: ClassVar[dict[str, str]] = {"source_id": "id", "route": "label", "cv_fold": "fold"}

    text: Text
    """What is to be classified."""
    label: Label
    """The right class."""
    fold: Label | None = None
    """The cross-validation fold. Give it on every row that is not held out, or on none."""
    tags: Annotated[list[Label], BeforeValidator(_split_tags)] = []
    """The contrast families that the row belongs to, such as `negation`."""
    holdout: bool = False
    """Never fit on this row, and score it only if `evaluate_holdout` is set."""
    baseline: Label | None = None
    """The class that an existing system predicts."""
    embedding: Vector | None = None
    """The row's features, if they are already computed."""

    @classmethod
    def adapt(
        cls, record: dict[str, Any], mapped: Collection[str], note: Callable[[str], None]
    ) -> dict[str, Any]:
        record = super().adapt(record, mapped, note)
        if "dev_pool" in record and "holdout" not in record:
            in_pool = TRUTH.get(str(record["dev_pool"]).strip().lower())
            if in_pool is None:
                shown = quoted(record["dev_pool"])
                raise ValueError(f'"dev_pool" must be true or false, not {shown}.')
            record["holdout"] = not in_pool
        if isinstance(record.get("holdout"), str):
            record["holdout"] = record["holdout"].strip()
        for column in sorted(record.keys() - cls.model_fields):
            record[column] = json_safe(record[column])
            if (near := _resembles(column)) and near not in record:
                note(f'the column "{column}" is not read as "{near}". Rename it if that is meant')
        return record

    def content(self) -> str:
        """Texts that differ only in case, spacing or Unicode form are one text."""
        return _plain(self.text)


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


@lru_cache(maxsize=256)
def _resembles(column: str) -> str | None:
    fields = Example.model_fields.keys() - {"id", "text", "label", "topic"}
    near = difflib.get_close_matches(column, fields, n=1, cutoff=0.75)
    return near[0] if near else None


def json_safe(value: Any) -> Any:
    """A value that a strict JSON report can hold. Dates, bytes and NaN become text."""
    text = json.dumps(value, default=str, ensure_ascii=False).encode(errors="replace")
    return json.loads(text, parse_constant=str)


def check_all_or_none(items: Items[Example], field: str) -> None:
    lacking = [p for p, row in zip(items.places, items, strict=True) if getattr(row, field) is None]
    if 0 < len(lacking) < len(items):
        raise ValueError(
            f'"{field}" is missing from {plural(len(lacking), "row")} of {len(items):,} '
            f"({listing(lacking)}). Give it on every row, or on none."
        )


def check_embeddings(items: Items[Example]) -> None:
    check_all_or_none(items, "embedding")
    widths = [len(row.embedding or ()) for row in items]
    usual = Counter(widths).most_common(1)[0][0]
    odd = [f"{n} at {place}" for place, n in zip(items.places, widths, strict=True) if n != usual]
    if odd:
        raise ValueError(
            f"the embeddings differ in length: most have {usual} numbers, but there are "
            f"{listing(odd)}. Embed every row with the same encoder."
        )


def check_baseline(items: Items[Example]) -> None:
    predicted = {row.baseline for row in items if row.baseline is not None}
    classes = {row.label for row in items}
    if predicted and not predicted & classes:
        raise ValueError(
            f'no "baseline" ({listing(map(quoted, sorted(predicted)))}) is one of the labels '
            f"({listing(map(quoted, sorted(classes)))}). Use the same names in both columns."
        )


def doubts(rows: Sequence[Example]) -> list[str]:
    """What is allowed, but is more often a slip."""
    classes = {row.label for row in rows}
    found = []
    stems = {name: _plain(name).removesuffix(".0").rstrip(".") for name in classes}
    spellings = Counter(stems.values())
    if alike := sorted(name for name in classes if spellings[stems[name]] > 1):
        found.append(f"{listing(map(quoted, alike), 6)} look alike, but are separate classes")
    if foreign := sorted({row.baseline for row in rows if row.baseline} - classes):
        found.append(f"the baseline's {listing(map(quoted, foreign))} is no class, so counts wrong")
    if 0 < (given := sum(row.baseline is not None for row in rows)) < len(rows):
        found.append(f"only {given:,} of {len(rows):,} rows have a baseline to be compared with")
    labels_of = Counter(text for text, _ in {(row.content(), row.label) for row in rows})
    if torn := [text for text, count in labels_of.items() if count > 1]:
        found.append(f"{plural(len(torn), 'text')} with two labels, such as {quoted(min(torn))}")
    if empty := sum(row.embedding is not None and not any(row.embedding) for row in rows):
        found.append(f"the embedding of {plural(empty, 'row')} is all zeros. Embed them again")
    if unfolded := sum(row.fold in ("-1", "-1.0") for row in rows):
        found.append(
            f"fold -1 ({plural(unfolded, 'row')}) is fitted on and scored like any other. "
            'To keep rows out, give them "holdout: true"'
        )
    splits = (str((row.model_extra or {}).get("split")).strip().lower() for row in rows)
    if tests := Counter(splits)["test"]:
        found.append(
            f'"split" is not read, so the head is fitted on {plural(tests, "row")} marked "test". '
            'To keep rows out, give them "holdout: true"'
        )
    return found


def holdout_doubts(held_out: Sequence[Example], fitted: Sequence[Example]) -> list[str]:
    unseen = sorted({row.label for row in held_out} - {row.label for row in fitted})
    names = listing(map(quoted, unseen))
    return [f"only holdout rows have the label {names}, so they count wrong"] if unseen else []
