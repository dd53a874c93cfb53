"""How benchmarks lay out their right answers. Each function rewrites one layout, in place."""

import re
from itertools import takewhile
from string import ascii_lowercase, ascii_uppercase
from typing import Any

from sway.errors import listing, quoted
from sway.suite.items.layouts import LeftOut, Record
from sway.suite.items.turns import is_chat
from sway.suite.items.values import as_text, unpack

_KEYS = ("completion", "answerkey", "answer_key", "answer", "target", "answer_idx", "answer_index")
"""The columns that may say which option is right. The first that is there counts."""


def to_references(record: Record) -> None:
    _spans(record)
    _aliases(record)
    _parallel_calls(record)
    _stem(record)
    _several_letters(record)
    _option_columns(record)
    _labelled_options(record)


def _spans(record: Record) -> None:
    """SQuAD's texts with their offsets: a list of each, or a list of pairs."""
    name = next((name for name in ("references", "answers", "answer") if name in record), None)
    if name is None:
        return
    given = unpack(record[name], "[{")
    spans = [given] if isinstance(given, dict) else given
    unanswerable = given == [] and "is_impossible" in record
    if not unanswerable and not (is_chat(spans) and all(map(_is_span, spans))):
        return
    texts = [text for span in spans for text in _listed(span["text"])]
    del record[name]
    if texts:
        record["references"] = list(dict.fromkeys(map(as_text, texts)))
    elif "completion" not in record:
        raise LeftOut(
            f'rows with no text in "{name}" are left out; to judge them, add a "completion" with '
            "what the model should say when there is no answer"
        )


def _is_span(fields: dict[str, Any]) -> bool:
    return "text" in fields and "answer_start" in fields


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _aliases(record: Record) -> None:
    """TriviaQA's answer, with its other names."""
    given = unpack(record.get("answer"), "{")
    if isinstance(given, dict) and {"value", "aliases", "normalized_value"} <= given.keys():
        del record["answer"]
        record["references"] = list(dict.fromkeys([given["value"], *given["aliases"]]))


def _parallel_calls(record: Record) -> None:
    """xLAM's `answers` are calls to be made together, and not a choice of right answers."""
    calls = record.get("answers")
    if not isinstance(calls, list) or "tools" not in record:
        return
    if all(isinstance(call, dict) and "name" in call for call in calls):
        record["answers"] = [calls]


def _several_letters(record: Record) -> None:
    """A list of letters names options that are all needed. Alternatives go in `references`."""
    column = _key_column(record)
    has_options = record.keys() & {"choices", "options"}
    given = unpack(record.get(column)) if has_options else record.get(column)
    if isinstance(given, list) and given and all(one in list("ABCDEFGHIJ") for one in given):
        record[column] = ", ".join(given)


def _stem(record: Record) -> None:
    """ARC as its authors give it, with the options inside the question; and OpenBookQA."""
    question = unpack(record.get("question"), "{")
    if isinstance(question, dict) and {"stem", "choices"} <= question.keys():
        record["question"], record["choices"] = question["stem"], question["choices"]
    elif "question_stem" in record and not record.keys() & {"question", "prompt"}:
        record["question"] = record.pop("question_stem")


def _option_columns(record: Record) -> None:
    """A column for each option, under its letter, as in MMLU's tables and C-Eval."""
    letters = list(takewhile(record.__contains__, ascii_lowercase))
    keyed = re.fullmatch("[A-Z](?:,? ?[A-Z])*", str(record.get(_key_column(record), "")).strip())
    if len(letters) > 1 and keyed and not record.keys() & {"choices", "options"}:
        record["choices"] = [record.pop(letter) for letter in letters]


def _key_column(record: Record) -> str:
    return next((name for name in _KEYS if name in record), "")


def _labelled_options(record: Record) -> None:
    """Options with labels of their own, as in ARC and MedQA. The right label becomes a letter."""
    name = next((name for name in ("choices", "options") if name in record), None)
    if name is None:
        return
    if (column := _key_column(record)).startswith("answer"):
        record["answer"], column = record.pop(column), "answer"
    by_label = _by_label(unpack(record[name], "[{"))
    if by_label is None:
        return
    labels, record[name] = list(by_label), list(by_label.values())
    if labels != list(ascii_uppercase[: len(labels)]):
        record["choice_labels"] = labels
    key = str(record.get(column, "")).strip()
    if key in labels[: len(ascii_uppercase)]:
        record[column] = ascii_uppercase[labels.index(key)]
    elif key.isdigit() and key not in map(str, record[name]):
        raise ValueError(
            f"the right answer {quoted(key)} is none of its options' labels "
            f"({listing(labels, 10)}). Correct it."
        )


def _by_label(options: Any) -> dict[str, Any] | None:
    if is_chat(options) and all({"label", "text"} <= option.keys() for option in options):
        return {str(option["label"]): option["text"] for option in options}
    if not isinstance(options, dict):
        return None
    if {"label", "text"} <= options.keys():
        labels, texts = _listed(options["label"]), _listed(options["text"])
        if len(labels) != len(texts):
            raise ValueError('its options must have one "label" for each "text". Correct them.')
        return dict(zip(map(str, labels), texts, strict=True))
    if all(len(str(label)) == 1 for label in options):
        return {str(label): text for label, text in sorted(options.items()) if text is not None}
    return None
