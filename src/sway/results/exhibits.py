"""Tables and pictures as plain data, so that no renderer needs to know a kind of probe."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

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


Tag = Literal["fixed", "broken", "better", "worse", "wrong", "invalid", "did not stop", "differs"]


class Turn(Record):
    """A part of what the model was given."""

    role: str
    """A chat's role; or `tools` for their definitions, or `context` for an item's passages."""
    text: str = ""
    name: str = ""
    """Of the tool that answers, or of those that are defined."""
    thinking: str = ""
    calls: list[str] = []
    """Each as name(arguments)."""


class Example(Record):
    id: str
    """As in the result's `items`."""
    prompt: str
    """Of a chat, the user's last turn."""
    before: list[int] = []
    """What came before the prompt, by its places in the exhibit's `turns`."""
    after: list[int] = []
    """What came after it, such as an agent's calls and their results."""
    topic: str | None = None
    group: str | None = None
    reference: str | None = None
    other_references: list[str] = []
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
    turns: list[Turn] = []
    """Each only once, however many rows share it."""
    sides: tuple[str, str] = ("base", "fine-tune")
    """What to call the rows' `base` and `ft`."""

    @model_validator(mode="after")
    def _has_its_turns(self) -> Self:
        for row in self.rows:
            if not all(0 <= place < len(self.turns) for place in (*row.before, *row.after)):
                raise ValueError(f'the example "{row.id}" names a turn that "turns" lacks')
        return self

    def conversation(self, row: Example) -> list[Turn]:
        """All that the model was given for one of the rows, in order."""
        before, after = ([self.turns[place] for place in own] for own in (row.before, row.after))
        if after and not row.prompt:  # a chat in which the user never speaks
            return [*before, *after]
        return [*before, Turn(role="user", text=row.prompt), *after]


Exhibit = Annotated[Table | Bars | Heatmap | Curves | Examples | Tree, Field(discriminator="type")]
