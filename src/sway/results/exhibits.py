"""Tables and pictures as plain data, so that no renderer needs to know a kind of probe."""

from typing import Annotated, Literal

from pydantic import Field

from sway.results.record import Record


class Table(Record):
    type: Literal["table"] = "table"
    title: str
    columns: list[str]
    rows: list[list[str | int | float | None]]


class Bars(Record):
    type: Literal["bars"] = "bars"
    title: str
    labels: list[str]
    values: list[float]


class Heatmap(Record):
    type: Literal["heatmap"] = "heatmap"
    title: str
    x_label: str
    y_label: str
    columns: list[str]
    rows: list[str]
    values: list[list[float | None]]
    """One list for each row."""


class Series(Record):
    name: str
    x: list[float]
    y: list[float]
    low: list[float] | None = None
    """With `high`, a band around the line."""
    high: list[float] | None = None


class Curves(Record):
    type: Literal["curves"] = "curves"
    title: str
    x_label: str
    y_label: str
    series: list[Series]


class Branch(Record):
    name: str
    note: str = ""
    examples: list[str] = []
    children: list["Branch"] = []
    more: int = 0
    """How many children are left out."""


class Tree(Record):
    type: Literal["tree"] = "tree"
    title: str
    roots: list[Branch]
    more: int = 0


Tag = Literal["fixed", "broken", "wrong", "invalid", "did not stop", "differs"]


class Example(Record):
    id: str
    """As in the result's `items`."""
    prompt: str
    reference: str | None = None
    base: str | None = None
    """What the base wrote, if it was asked."""
    ft: str
    export: str | None = None
    """What an export of the fine-tune wrote. The tags and the note are then about this."""
    tags: list[Tag] = []
    """`fixed` and `broken` compare with the base. `wrong` is wrong whatever the base wrote."""
    note: str = ""
    """What is wrong with the fine-tune's answer, in a few words."""


class Examples(Record):
    """What the model wrote, the most telling first."""

    type: Literal["examples"] = "examples"
    title: str
    rows: list[Example]


Exhibit = Annotated[Table | Bars | Heatmap | Curves | Examples | Tree, Field(discriminator="type")]
