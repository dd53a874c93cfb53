"""Which of `task_accuracy`'s classes an entry's items call for."""

from pathlib import Path
from typing import Any

from sway.models.locating import task_of
from sway.probes.accuracy.labelled import LabelAccuracy
from sway.probes.accuracy.retrieval import RetrievalAccuracy
from sway.probes.accuracy.rows import Labelled, Pair
from sway.suite.context import LoadContext
from sway.suite.items.labels import LABEL_COLUMNS
from sway.suite.items.load import first_columns
from sway.suite.items.questions import Question
from sway.suite.spec import ProbeSpec

VARIANTS = (LabelAccuracy, RetrievalAccuracy)
KNOWN_COLUMNS = {
    name for row in (Question, Labelled, Pair) for name in (*row.model_fields, *row.aliases)
}
_ANSWERS = {
    name
    for name in KNOWN_COLUMNS
    if Question.aliases.get(name, name) in ("completion", "references", "messages", "output")
}


def variant_for(entry: dict[str, Any], context: LoadContext) -> type[ProbeSpec] | None:
    """None for answers that a model writes. The model is asked only where the items leave doubt."""
    columns = first_columns(entry.get("target"), KNOWN_COLUMNS, context)
    labelled, answered = columns.intersection(LABEL_COLUMNS), columns & _ANSWERS
    if "positive" in columns and not (answered or labelled):
        return RetrievalAccuracy
    if entry.get("labels"):
        return LabelAccuracy
    models = context.models
    may_embed = "query" in columns or (models and Path(models.ft or "", "modules.json").exists())
    if answered and not (labelled or may_embed):
        return None
    task = task_of(context.models)
    if task == "embedding":
        return RetrievalAccuracy
    unknown = task is None and labelled and not answered
    return LabelAccuracy if unknown or task in ("classification", "regression") else None
