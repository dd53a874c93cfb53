"""The layouts of preference pairs, each rewritten in place as `prompt`, `chosen` and `rejected`."""

import os.path
import re
import unicodedata
from collections.abc import Collection
from typing import Any

from sway.suite.items import layouts
from sway.suite.items.chat import as_turns
from sway.suite.items.layouts import Record, Source
from sway.suite.items.turns import is_chat, names_a_role, normal_turns
from sway.suite.items.values import as_number, unpack

_CHATS = ("messages", "conversations", "conversation")
ALIASES = {
    **dict.fromkeys(("question", "instruction", "query", "input"), "prompt"),
    **dict.fromkeys(("preferred_output", "chosen_response", "chosen_messages"), "chosen"),
    **dict.fromkeys(("non_preferred_output", "rejected_response", "rejected_messages"), "rejected"),
    "system_prompt": "system",
    **{name: name for name in _CHATS},
}
_ANSWERS = ("response", "output", "answer", "completion")


def is_pair(record: Record) -> bool:
    """Whether a record is a preference pair, in any layout."""
    names = {ALIASES.get(name, name) for name in record}
    better = names & {"chosen", *_CHATS, *_ANSWERS}
    return bool("rejected" in names and better) or bool(_ranked(record) or _two_outputs(record))


def to_pair(record: Record, source: Source) -> None:
    """For a record whose columns have been given the names of their fields."""
    _listed_answers(record, source)
    for field in record.keys() & {"prompt", "chosen", "rejected"}:
        cell = unpack(record[field], "{") if _first(record, _CHATS) else None
        record[field] = as_turns(cell if names_a_role(cell) else record[field])
    _chat_column(record)
    if "chosen" not in record and (name := _first(record, _ANSWERS)):
        record["chosen"] = record.pop(name)
    layouts.alpaca_input(record, source)
    _repeated_prompt(record, source)
    layouts.history(record, source, answer=None)
    layouts.system_prompt(record, "prompt", source)
    if "prompt" not in record:
        source.note("some pairs have no prompt, so each of their answers is read by itself")


def _first(record: Record, names: Collection[str]) -> str | None:
    return next((name for name in names if name in record), None)


def _ranked(record: Record) -> list[Any]:
    """Nectar's answers, from rank 1 on."""
    answers = unpack(record.get("answers"))
    if not is_chat(answers) or any(as_number(answer.get("rank")) is None for answer in answers):
        return []
    return [a.get("answer") for a in sorted(answers, key=lambda answer: float(answer["rank"]))]


def _two_outputs(record: Record) -> list[str]:
    """LLaMA-Factory's first layout: the better answer, then the worse."""
    both = record.get("output")
    return (
        both if isinstance(both, list) and [isinstance(a, str) for a in both] == [True] * 2 else []
    )


def _listed_answers(record: Record, source: Source) -> None:
    if record.keys() & {"chosen", "rejected"}:
        return
    if len(ranked := _ranked(record)) > 1:
        source.note('of the ranked "answers", the first is chosen and the second rejected')
        record["chosen"], record["rejected"] = ranked[:2]
        del record["answers"]
    elif _two_outputs(record):
        record["chosen"], record["rejected"] = record.pop("output")


def _chat_column(record: Record) -> None:
    """The prompt in LLaMA-Factory and Axolotl. In ms-swift, it ends with the chosen answer."""
    name = _first(record, _CHATS)
    if not name or {"prompt", "chosen"} <= record.keys():
        return
    chat, rejected = normal_turns(record.pop(name)), record.get("rejected")
    if "chosen" in record or not is_chat(chat):
        record["prompt"] = chat
    elif is_chat(rejected) and record["rejected"][0]["role"] != "assistant":
        record["chosen"] = chat
    elif chat[-1]["role"] == "assistant":
        record["prompt"], record["chosen"] = chat[:-1], chat[-1:]


def _repeated_prompt(record: Record, source: Source) -> None:
    """Many preference sets hold the whole exchange in both answers."""
    prompt, chosen, rejected = (record.get(key) for key in ("prompt", "chosen", "rejected"))
    if isinstance(chosen, str) and isinstance(rejected, str):
        length = _shared_text(prompt, chosen, rejected)
        if length and prompt is not None:
            source.note("where both answers start with their prompt, it is taken off them")
    elif isinstance(chosen, list) and isinstance(rejected, list):
        length = _shared_turns(chosen, rejected, has_prompt=prompt is not None)
    else:
        return
    if length:
        ends_prompt = isinstance(prompt, list) and prompt[-length:] == chosen[:length]
        record["prompt"] = prompt if ends_prompt else chosen[:length]
        record["chosen"], record["rejected"] = chosen[length:], rejected[length:]


def _shared_turns(chosen: list[Any], rejected: list[Any], *, has_prompt: bool) -> int:
    length = 0
    while length < min(len(chosen), len(rejected)) - 1 and chosen[length] == rejected[length]:
        length += 1
    replies = length and isinstance(chosen[0], dict) and chosen[0].get("role") == "assistant"
    return 0 if replies and has_prompt else length


def _shared_text(prompt: Any, chosen: str, rejected: str) -> int:
    """The prompt ends where both answers are sure to be cut into the same tokens.

    Shared text that is left in the answers is scored in both, and cancels. A token that straddled
    the cut in only one of them would not.
    """
    shared = os.path.commonprefix([chosen, rejected])  # noqa: RUF071 - these are no paths
    if prompt is not None:
        if not (isinstance(prompt, str) and shared.startswith(prompt)):
            return 0
        # "Hello! How can I help?" answers "Hello", and does not go on with it.
        joints = (answer[len(prompt) - 1 : len(prompt) + 1] for answer in (chosen, rejected))
        return len(prompt) if all(re.search(r"[\s:>\]]|[^\x00-\u024f]", j) for j in joints) else 0
    if words := len(re.sub(r"\s\S*\Z|\A\S*\Z", "", shared)):
        return words
    if shared.isascii():
        return 0
    marks = [i for i, letter in enumerate(shared) if unicodedata.category(letter)[0] == "P"]
    return max(marks, default=0) or (len(shared) + 1) // 2
