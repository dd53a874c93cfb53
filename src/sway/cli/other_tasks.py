"""The probes that `check` and `init` choose for a model that writes no text."""

from typing import Any

from sway.errors import InputError
from sway.models.locating import task_of
from sway.probes.accuracy.choosing import KNOWN_COLUMNS
from sway.probes.accuracy.rows import LABEL_COLUMNS
from sway.probes.likelihood.common import GENERAL_PACK
from sway.probes.likelihood.preference_flip import Triple
from sway.results.report import Task
from sway.suite.context import LoadContext
from sway.suite.items import preferences
from sway.suite.items.layouts import SECOND_TEXTS
from sway.suite.items.load import first_columns
from sway.suite.load import models_from_flags

QUESTIONS = {
    "accurate": "Does it get the answers right? It must beat its base, and noise of its size.",
    "changed": "Did it change the predictions, more than noise of its size would?",
    "learned": "Does it give the chosen answers the higher reward?",
    "readable": "Does a linear head read the label better from it than from its base?",
}
_DATA = {
    "regression": 'a "text" and a number as "label", or a "prompt", "chosen" and "rejected"',
    "embedding": 'an "anchor" and a "positive", or a "text" and a "label"',
}


def textless_task(models: dict[str, Any], labels: str | None, command: str) -> Task | None:
    """None for a language model."""
    task = task_of(models_from_flags(command, models))
    if labels is not None and task not in (None, "classification"):
        raise InputError("--labels names a classifier's outputs, and this is none. Remove it.")
    return None if task in ("causal", "seq2seq") else task


def probes_for(
    task: Task, data: str | None, prompts: str | None, labels: str | None
) -> list[dict[str, Any]]:
    """For a suite. A classifier can be judged without `data`, by `delta_kl` alone."""
    if task != "classification" and (data is None or prompts is not None):
        instead = ", and remove --prompts" if prompts is not None else ""
        raise InputError(
            f"this model can be judged only on held-out items with {_DATA[task]}. Give them with "
            f"--data FILE{instead}."
        )
    columns = first_columns(
        data, {*KNOWN_COLUMNS, *Triple.model_fields, *Triple.aliases}, LoadContext()
    )
    labelled = bool(columns.intersection(LABEL_COLUMNS))
    accurate: dict[str, Any] = {"name": "accurate", "kind": "task_accuracy", "target": data}
    if task == "embedding" and labelled and columns & SECOND_TEXTS:
        raise InputError(
            f"{data}: these are scored pairs, on which sway cannot judge a sentence encoder. Keep "
            'the pairs that match, as "anchor" and "positive".'
        )
    if task == "embedding" and labelled and "positive" not in columns:
        return [
            {"name": "readable", "kind": "linear_head", "data": data, "assert_beats_base": True}
        ]
    if task == "regression" and preferences.is_pair(dict.fromkeys(columns)):
        return [{"name": "learned", "kind": "preference_flip", "triples": data}]
    if task != "classification":
        return [accurate]
    if labels is not None:
        accurate["labels"] = [name.strip() for name in labels.split(",")]
    asked = prompts or data or str(GENERAL_PACK)
    changed = {"name": "changed", "kind": "delta_kl", "prompts": asked}
    may_have_labels = data is not None and (labelled or labels is not None or len(columns) > 1)
    return [accurate, changed] if may_have_labels else [changed]
