"""Which task a fine-tune is for. What its files hold counts for more than how they are labelled."""

import json
import re
from pathlib import Path
from typing import Any

from sway.errors import InputError
from sway.models.hf.adapter.beside import VALUE_HEADS
from sway.models.hf.adapter.files import Adapter
from sway.models.hf.adapter.tensors import HEADS, head_tensors
from sway.models.hf.files import Checkpoint, ModelFiles
from sway.models.hub import hub_errors
from sway.results.report import Task

MODULES = "modules.json"
"""Lists a sentence encoder's steps."""
_LABELS: dict[Task, str] = {
    "causal": "CAUSAL_LM",
    "seq2seq": "SEQ_2_SEQ_LM",
    "classification": "SEQ_CLS",
    "regression": "SEQ_CLS",
    "embedding": "FEATURE_EXTRACTION",
}
_UNSCORED = {
    "TOKEN_CLS|ForTokenClassification": "token classification",
    "QUESTION_ANS|ForQuestionAnswering": "extractive question answering",
    "ForMultipleChoice": "multiple choice by a head",
    "multi_label_classification": "multi-label classification",
}
_GENERATES = re.compile("ForCausalLM|LMHeadModel|ForConditionalGeneration")


def detect_task(files: ModelFiles) -> Task:
    """Imports no torch. Raises InputError for a task that sway does not score."""
    adapter, whole = files.adapter, files.tuned or files.base
    config = saved_json(whole, "config.json") or {}
    classes = str(config.get("architectures") or "")
    label = _label(adapter) if adapter else ""
    generates = bool(_GENERATES.search(classes)) or not classes
    has_head = _has_head(adapter) or "ForSequenceClassification" in classes
    if has_head or not generates:
        own = saved_json(fine_tunes_folder(files), "config.json") or config
        _refuse_unscored(f"{label or classes} {own.get('problem_type')}", adapter or whole)
    if has_head or ("SEQ_CLS" in label and not generates):
        return "regression" if num_outputs(files) == 1 else "classification"
    if (adapter or files.tuned) and saved_json(fine_tunes_folder(files), MODULES):
        return "embedding"
    if "FEATURE_EXTRACTION" in label and not generates:
        return "embedding"
    if ("FEATURE_EXTRACTION" in label or not generates) and saved_json(files.base, MODULES):
        return "embedding"
    if config.get("is_encoder_decoder"):
        return "seq2seq"
    return "regression" if value_head(files) else "causal"


def value_head(files: ModelFiles) -> Path | None:
    """The file that makes a language model a reward model, unless it has a head of its own."""
    config = saved_json(files.tuned or files.base, "config.json") or {}
    if _has_head(files.adapter) or "ForSequenceClassification" in str(config.get("architectures")):
        return None
    found = (saved_file(fine_tunes_folder(files), name) for name in VALUE_HEADS)
    return next(filter(None, found), None)


def label_notes(files: ModelFiles, task: Task) -> list[str]:
    if task == "regression" and (head := value_head(files)):
        return [
            f"It has a {head.name}, so it is scored as a reward model. If that is only the critic "
            "that PPO left beside a chat model, move the file out of the folder."
        ]
    written = files.adapter.config.get("task_type") if files.adapter else None
    if written in (None, _LABELS[task]):
        return []
    return [
        f'The adapter\'s "task_type" is {written}, but its tensors and its base are those of '
        f"{_LABELS[task]}, so it is scored as that."
    ]


def num_outputs(files: ModelFiles) -> int:
    """Of a classifier's head: the fine-tune's own, if it saved one."""
    head = head_tensors(files.adapter.tensors) if files.adapter else {}
    for name, tensor in head.items():
        if re.fullmatch(r"(classifier|score|\w+\.out_proj)\.weight", name):
            return len(tensor)
    config = saved_json(files.tuned or files.base, "config.json") or {}
    return len(config.get("id2label") or ()) or int(config.get("num_labels") or 2)


def fine_tunes_folder(files: ModelFiles) -> Checkpoint:
    return Checkpoint(str(files.adapter.folder)) if files.adapter else files.tuned or files.base


def saved_file(checkpoint: Checkpoint, name: str) -> Path | None:
    path = Path(checkpoint.name, name)
    with hub_errors(checkpoint.name, "model"):
        if checkpoint.commit:
            from huggingface_hub import errors, hf_hub_download

            try:
                path = Path(hf_hub_download(checkpoint.name, name, revision=checkpoint.commit))
            except errors.EntryNotFoundError:
                return None
        return path if path.is_file() else None


def saved_json(checkpoint: Checkpoint, name: str) -> Any:
    """None if it has no such file."""
    path = saved_file(checkpoint, name)
    with hub_errors(checkpoint.name, "model"):
        return json.loads(path.read_bytes()) if path else None


def _label(adapter: Adapter) -> str:
    """With no task type, peft notes the model's class."""
    mapping = adapter.config.get("auto_mapping")
    noted = mapping.get("base_model_class") if isinstance(mapping, dict) else None
    return str(adapter.config.get("task_type") or noted or "")


def _has_head(adapter: Adapter | None) -> bool:
    if adapter is None:
        return False
    listed = {*HEADS, "qa_outputs"} & set(adapter.config.get("modules_to_save") or ())
    return bool(listed or head_tensors(adapter.tensors))


def _refuse_unscored(said: str, subject: Adapter | Checkpoint) -> None:
    for pattern, what in _UNSCORED.items():
        if re.search(pattern, said):
            raise InputError(
                f"{subject.name}: this model is for {what}, which sway does not score. It scores "
                "language models, classifiers that give a text one label or one number, and "
                "sentence encoders."
            )
