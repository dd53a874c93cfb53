"""Which item and which answer each label is about."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from sway.probes.generation.transcript import Conversations, Transcript
from sway.scorers.reading.answer import Answer
from sway.suite.items.human_labels import HumanLabel, prompt_hash

_LINE_END = re.compile(r"\r\n?|\n")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?", re.ASCII)
_CELL_DIGITS = 15
"""A spreadsheet keeps so many digits of a number."""


@dataclass(frozen=True)
class Placed:
    label: HumanLabel
    row: int
    values: dict[int, float | None]
    """What it says of the fine-tune's answer (0) and of the base's (1). A label on a pair says how
    the fine-tune's fared. Empty if the answer that was read is not the one given now."""


@dataclass(frozen=True)
class Matcher:
    written: Transcript

    def place(self, label: HumanLabel) -> Placed | None:
        """None if it is about no item, or could be about several."""
        found = [Placed(label, row, self._values(label, row)) for row in self._rows(label)]
        fitting = found if len(found) == 1 else [one for one in found if one.values]
        return fitting[0] if len(fitting) == 1 else None

    def _rows(self, label: HumanLabel) -> Sequence[int]:
        if label.id is None:
            return self._by_prompt.get(prompt_hash(label.prompt or ""), [])
        rows = [self._by_id[label.id]] if label.id in self._by_id else self._as_retyped(label)
        return [row for row in rows if label.prompt_hash in (None, self._prompt_hash(row))]

    def _as_retyped(self, label: HumanLabel) -> list[int]:
        """A spreadsheet saves the id 007 as 7, and 1234567890123456 as 1.23457E+15. pandas may
        save 7 as 7.0."""
        name = label.id or ""
        if (bare := name.removeprefix("'").removesuffix(".0")) in self._by_id:
            return [self._by_id[bare]]
        if (number := _number(name)) is None or not label.from_spreadsheet:
            return []
        step = Decimal(10) ** (number.adjusted() + 1 - _CELL_DIGITS)
        if "e" in name.lower():
            step = max(step, Decimal(10) ** int(number.as_tuple().exponent))
        return [row for row, own in self._numeric_ids if abs(own - number) < step]

    def _values(self, label: HumanLabel, row: int) -> dict[int, float | None]:
        answers = [side[row] for side in (self.written.ft, self.written.base) if side]
        for retyped in (False, True) if label.from_spreadsheet else (False,):
            fits = [[_is(text, answer, retyped) for answer in answers] for text in label.answers]
            if len(fits) == 1 and any(fits[0]):
                return {side: label.value for side, own in enumerate(fits[0]) if own}
            if len(fits) == 2 and fits[0][0] and fits[1][1]:
                return {0: label.value}
            if len(fits) == 2 and fits[0][1] and fits[1][0]:
                return {0: None if label.value is None else 1 - label.value}
        return {}

    def _prompt_hash(self, row: int) -> str:
        return prompt_hash(Conversations().example(self.written.items[row], id="", ft="").prompt)

    @cached_property
    def _by_id(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.written.items.ids)}

    @cached_property
    def _numeric_ids(self) -> list[tuple[int, Decimal]]:
        numbers = map(_number, self.written.items.ids)
        return [(row, number) for row, number in enumerate(numbers) if number is not None]

    @cached_property
    def _by_prompt(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row in range(len(self.written.items)):
            rows[self._prompt_hash(row)].append(row)
        return rows


def plain(text: str) -> str:
    """Without what editors change unasked: line endings, trailing spaces and accents' encoding."""
    lines = _LINE_END.split(unicodedata.normalize("NFC", text))
    return "\n".join(map(str.rstrip, lines)).strip()


def _is(text: str, answer: Answer, retyped: bool) -> bool:
    """With or without its thinking. `retyped` allows for what a spreadsheet does to a cell."""
    cell, forms = plain(text), {plain(answer.output), plain(answer.text)}
    if not retyped:
        return cell in forms
    if cell.lower() in ("true", "false"):
        return cell.lower() in map(str.lower, forms)
    if (number := _number(cell)) is not None:
        return number in map(_number, forms)
    return cell.removeprefix("'").strip() in forms


def _number(text: str) -> Decimal | None:
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None
