"""Where a probe's items are, and which of them are wanted."""

import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from sway.errors import did_you_mean, quoted
from sway.suite.context import LoadContext
from sway.suite.items.readers.base import column_name, format_suffix
from sway.suite.items.selection import Selection
from sway.suite.mapping import Name, Spec
from sway.suite.problems import explain

_HUB_PREFIX = "hf://datasets/"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_FILE_SUFFIX = re.compile(r"\.[a-z]+\d?$", re.IGNORECASE)


class ItemSource(Spec):
    """Items in a file or a data set. A name alone stands for `{path: NAME}`."""

    path: str
    """A file, a folder saved by `datasets`, or a Hub data set as `owner/name`."""
    columns: dict[str, str] | None = None
    """The column that holds each field, as in `{text: question}`. A path such as
    `response.choices[0].text` names a value within a column."""
    where: Selection | None = None
    """Keep only the rows in which each of these columns has the value, or one of the values, as in
    `{topic: [billing, login]}`. It applies before `sample`."""
    sample: int | None = Field(None, ge=1)
    """Use this many items, drawn with the suite's seed. A group is drawn whole."""
    label_is: Literal["class", "kto"] | None = None
    """What a `label` beside an answer means. With `kto`, rows that it calls bad are left out."""
    split: Name | None = None
    """The split to read, if the data set has several."""
    sheet: Name | None = None
    """The sheet to read, if the workbook has several with items."""
    config: Name | None = None
    """The configuration (subset) of a Hub data set."""
    revision: Name | None = None
    """The branch, tag or commit of a Hub data set."""

    @model_validator(mode="before")
    @classmethod
    def _no_columns(cls, data: Any) -> Any:
        empty = isinstance(data, dict) and not data.get("columns")
        return data | {"columns": None} if empty else data

    @classmethod
    def parse(cls, value: Any) -> Self:
        if isinstance(value, str):
            return cls(path=value)
        if not isinstance(value, dict):
            raise ValueError("it must be a list of items, a file, or {path: FILE, columns: {...}}.")
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            raise ValueError(" ".join(explain(error, cls, dict(value), ""))) from None

    def column_of(self, fields: dict[str, Any]) -> dict[str, str]:
        """The tidied name of the column for each of `fields` that is mapped."""
        if unknown := (self.columns or {}).keys() - fields:
            key = min(unknown)
            hint = did_you_mean(key, fields, "Fields")
            raise ValueError(
                f'"columns" maps fields to columns, and {quoted(key)} is no field. {hint}'
            )
        return {field: column_name(column) for field, column in (self.columns or {}).items()}

    def locate(self, context: LoadContext) -> tuple[Path | str, str | None]:
        """A local path or a Hub name, and the split or sheet, which may follow it after a colon."""
        name, part = self.path, None
        stem, _, end = name.rpartition(":")
        if end and not context.find(name) and stem != "hf" and _names_something(stem, context):
            name, part = stem, end
        found = _hub_name(name, context) or context.existing(name)
        is_workbook = isinstance(found, Path) and format_suffix(found).startswith(".xls")
        idle = ["split" if is_workbook else "sheet"]
        idle += ["config", "revision"] if isinstance(found, Path) else []
        for field in idle:
            if getattr(self, field) is not None:
                raise ValueError(f'"{field}" means nothing for {quoted(name, 200)}. Remove it.')
        written = self.split or self.sheet
        if part and written and part != written:
            raise ValueError(f"it names both {quoted(part)} and {quoted(written)}. Keep one.")
        return found, part or written


def _names_something(name: str, context: LoadContext) -> bool:
    return bool(name and (context.find(name) or _hub_name(name, context)))


def _hub_name(name: str, context: LoadContext) -> str | None:
    """Not for what is more likely a mistyped path: a file's ending, or a local folder as owner."""
    if name.startswith(_HUB_PREFIX):
        if not _HUB_NAME.fullmatch(name := name.removeprefix(_HUB_PREFIX)):
            raise ValueError(f"{quoted(name)} is no data set's name. Give it as owner/name.")
        return name
    if not _HUB_NAME.fullmatch(name) or _FILE_SUFFIX.search(name):
        return None
    owner = name.partition("/")[0]
    return None if (context.folder / owner).exists() or Path(owner).exists() else name
