"""Items written as a mapping from each topic to its list."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from sway.suite.items.readers.base import Record, column_name

_SPLIT = re.compile(r"(^|_)(train|training|test|val|valid|validation|dev|eval|heldout)(_|$)")


def is_by_topic(document: dict[str, Any], columns: Collection[str]) -> bool:
    """Not so if the lists could be a data set's splits, or a table's columns."""
    names = [column_name(key) for key, value in document.items() if isinstance(value, list)]
    splits = sum(bool(_SPLIT.search(name)) for name in names)
    scalars = [column_name(key) for key, value in document.items() if not isinstance(value, list)]
    is_column = any(name in columns for name in (*names, *scalars))
    return len(names) > max(1, 2 * splits) and not is_column


def records_by_topic(document: dict[str, Any], source: str) -> Iterator[Record]:
    """A key that holds no list, such as a comment, is passed over."""
    for topic, items in document.items():
        lines = getattr(items, "lines", None)
        for index, item in enumerate(items if isinstance(items, list) else ()):
            place = f"{source}:{lines[index]}" if lines else f"{source}, {topic} {index + 1}"
            if isinstance(item, dict):
                yield place, {"topic": topic, **item}
            else:
                yield (
                    place,
                    {"topic": topic, "messages" if isinstance(item, list) else "text": item},
                )
