"""What a model that writes nothing answered, in the form in which written answers are shown."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sway.probes.base import Artifact
from sway.results.exhibits import Example, Examples, Tag
from sway.suite.items import Items


def examples(
    rows: Items[Any],
    references: Sequence[str],
    answers: Sequence[str],
    right: NDArray[np.bool_],
    base: tuple[Sequence[str], NDArray[np.bool_]] | None,
) -> Examples:
    """The broken come first, then the other wrong ones, then the fixed."""
    shown = []
    for index, row in enumerate(rows):
        tags: list[Tag] = []
        if base and base[1][index] != right[index]:
            tags.append("fixed" if right[index] else "broken")
        if not right[index]:
            tags.append("wrong")
        shown.append(
            Example(
                id=rows.ids[index],
                prompt=row.plain,
                topic=row.topic,
                group=row.group,
                reference=references[index],
                base=base[0][index] if base else None,
                ft=answers[index],
                tags=tags,
            )
        )
    shown.sort(key=lambda one: ("wrong" not in one.tags, -len(one.tags)))
    return Examples(title="What it answered", rows=shown)


def predictions_file(rows: Items[Any], **columns: Sequence[Any]) -> dict[str, Artifact]:
    lines = (
        {"id": rows.ids[i], "text": row.plain} | {name: own[i] for name, own in columns.items()}
        for i, row in enumerate(rows)
    )
    text = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
    return {"predictions.jsonl": text.encode()}
