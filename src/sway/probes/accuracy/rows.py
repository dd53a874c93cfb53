"""Items for a classifier, and for a sentence encoder."""

from collections.abc import Callable, Collection
from typing import Any, ClassVar

from sway.suite.items import Item, Items, Row
from sway.suite.items.labels import LABEL_COLUMNS
from sway.suite.items.rows import Label, Text


class Labelled(Item):
    """What a classifier reads, and the right `label`."""

    from_string: ClassVar[str | None] = None
    aliases: ClassVar[dict[str, str]] = {**Item.aliases, **dict.fromkeys(LABEL_COLUMNS, "label")}

    label: Label
    """The right class, by its name or its index; or the right number, for a regressor."""

    @classmethod
    def adapt(
        cls, record: dict[str, Any], mapped: Collection[str], note: Callable[[str], None]
    ) -> dict[str, Any]:
        """The label is kept from the layouts, which would take a false one for KTO's."""
        found = {name: record.pop(name) for name in LABEL_COLUMNS if name in record}
        labels = list(found.items())
        if labels and isinstance(labels[0][1], list):
            raise ValueError("sway scores one label for each item, and this has a list. Give one.")
        record = super().adapt(record, mapped, note) | dict(labels[1:])
        return record | ({"label": labels[0][1]} if labels else {})


class Pair(Row):
    """A text, and the one that a sentence encoder should find for it."""

    aliases: ClassVar[dict[str, str]] = {
        **dict.fromkeys(("query", "question"), "anchor"),
        **dict.fromkeys(("answer", "passage", "document"), "positive"),
    }

    anchor: Text
    """What is searched with, such as a question."""
    positive: Text
    """What should be found. The other rows' positives are what should not."""

    @property
    def plain(self) -> str:
        return self.anchor


def without_labels(rows: Items[Labelled]) -> Items[Item]:
    own = ({name: getattr(row, name) for name in Item.model_fields} for row in rows)
    return Items([Item.model_construct(**fields) for fields in own], rows.places)
