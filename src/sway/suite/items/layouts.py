"""The layouts of well-known training files. Each function rewrites one of them, in place."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import Any

from sway.suite.items import logs, programs
from sway.suite.items.chat import as_function_tools, as_turns
from sway.suite.items.turns import Turn, has_own_tool_roles, is_chat, loss_of, normal_turns
from sway.suite.items.values import as_number, as_text, is_numpy_print, unpack

Record = dict[str, Any]

_SHAPES = (("messages",), ("prompt", "completion"), ("text",))
_PAIRS = (
    ("query", "completion"),
    ("article", "summary"),
    ("message_1", "message_2"),
    ("prompt", "generation"),
    ("prompt", "revision"),
)
"""Other names for a prompt and its completion, which count only when both are there."""
_NESTED = (
    "messages", "conversations", "conversation", "history", "tools", "input", "prompt",
    "completion", "chosen", "rejected", "answers", "choices",
)  # fmt: skip

_TEXT_PAIRS = (
    ("anchor", "positive"), ("query", "positive"), ("question", "positive"),
    ("sentence1", "sentence2"), ("premise", "hypothesis"), ("question1", "question2"),
    ("text1", "text2"), ("text_a", "text_b"),
    ("question", "sentence"), ("query", "passage"), ("query", "document"),
)  # fmt: skip
"""Other names for `text` and `text_pair`, which count only when both are there."""

SECOND_TEXTS = {"text_pair", "sentence2", "hypothesis", "question2", "text2", "text_b"}
"""Columns that are only ever the second text of a pair."""

COLUMNS = (
    "query", "history", "article", "summary", "message_1", "message_2", "segments",
    "anchor", "sentence", "sentence1", "premise", "question1", "text1", "text_a", "request",
)  # fmt: skip
"""Names that mark a table's header row."""


class LeftOut(Exception):
    """A sound row that is not for scoring. The message says which rows, and why."""


@dataclass(frozen=True)
class Source:
    """What a layout may need to know of the file that a record comes from."""

    mapped: Collection[str]
    """The fields that the user set with `columns`."""
    note: Callable[[str], None]


def before_aliases(record: Record, source: Source) -> None:
    """The layouts that are told apart by a column's own name."""
    if logs.unwrap(record, source.note):
        raise LeftOut("requests that failed are left out")
    _refuse_media(record)
    _refuse_numpy(record)
    programs.solution(record, source.mapped, source.note)
    _openai_input(record)
    _tool_schemas(record)
    _passage(record, source)
    _text_pair(record)


def to_item(record: Record, source: Source) -> None:
    """For a record whose columns have been given the names of their fields."""
    _named_pair(record, source)
    _multiple_choice(record, source)
    _segments(record)
    _steps(record, source)
    alpaca_input(record, source)
    _answer_beside_a_chat(record, source)
    _completion_without_prompt(record, source)
    _prompt_in_completion(record)
    _one_shape(record, source)
    history(record, source)
    _kto_label(record, source)
    _pretraining_message(record, source)
    if "system" in record and "text" in record:
        record["prompt"] = record.pop("text")
    system_prompt(record, "messages" if "messages" in record else "prompt", source)


def alpaca_input(record: Record, source: Source) -> None:
    if (
        "input" in record
        and isinstance(record.get("prompt"), str)
        and "prompt" not in source.mapped
    ):
        # LLaMA-Factory and ms-swift, whose files alone have a history, join with one newline.
        joint = "\n" if _history_turns(record) is not None else "\n\n"
        record["prompt"] += f"{joint}{record.pop('input')}"


def history(record: Record, source: Source, answer: str | None = "completion") -> None:
    """Earlier exchanges. With an `answer`, they were trained on as it was."""
    earlier, prompt = _history_turns(record), _turns(record.get("prompt"), "user")
    if earlier is None or not prompt:
        return
    del record["history"]
    source.note('rows with a "history" are chats; for rows without, set "chat_template: true"')
    if not earlier:
        record.setdefault("chat_template_kwargs", {})
    elif answer and (reply := _turns(record.get(answer), "assistant")):
        record["messages"] = earlier + prompt + reply
        del record["prompt"], record[answer]
    else:
        record["prompt"] = earlier + prompt


def system_prompt(record: Record, field: str, source: Source) -> None:
    """A `system` column makes the item a chat that starts with it."""
    if "system" in record and record.get(field) is not None:
        system = record.pop("system")
        record[field] = with_system(system, record[field])
        if is_chat(record[field]) and record[field][0].get("content") != system:
            source.note('where a chat starts with its own system turn, "system" is not used')


def with_system(system: Any, prompt: Any) -> Any:
    """A chat's own system turn wins, as it does in LLaMA-Factory."""
    if not (turns := _turns(prompt, "user")):
        return prompt
    return (
        turns if turns[0]["role"] == "system" else [{"role": "system", "content": system}, *turns]
    )


def _turns(value: Any, role: str) -> list[Turn]:
    """Empty if the value is neither text nor messages."""
    turns = as_text(as_turns(value))
    if isinstance(turns, str):
        return [{"role": role, "content": turns}]
    return list(turns) if is_chat(turns) else []


def _history_turns(record: Record) -> list[Turn] | None:
    """None if there is no such column, or if it holds something else."""
    if is_chat(earlier := unpack(record.get("history"))):
        return list(normal_turns(earlier))
    if isinstance(earlier, list) and all(isinstance(p, list | tuple) for p in earlier):
        if any(len(pair) != 2 for pair in earlier):
            raise ValueError('"history" must be a list of [prompt, answer] pairs. Correct it.')
        roles = ("user", "assistant")
        return [{"role": r, "content": pair[i]} for pair in earlier for i, r in enumerate(roles)]
    return None


def _refuse_media(record: Record) -> None:
    for kind in ("image", "video", "audio"):
        if unpack(record.get(f"{kind}s")) and f"<{kind}>" in str(record):
            raise ValueError(f'only text can be scored. Remove the rows with "{kind}s".')


def _refuse_numpy(record: Record) -> None:
    """Such a cell would pass for text: a chat would be scored as its own source code."""
    if name := next((name for name in _NESTED if is_numpy_print(record.get(name))), None):
        raise ValueError(
            f'"{name}" holds a list as NumPy prints it, which `to_csv` does and cannot be undone. '
            "Save the data as JSONL or Parquet."
        )


def _openai_input(record: Record) -> None:
    """OpenAI's preference rows hold the messages and tools under `input`."""
    given = unpack(record.get("input"), "{")
    if isinstance(given, dict) and is_chat(given.get("messages")) and "instruction" not in record:
        del record["input"]
        record.update({key: value for key, value in given.items() if value})


def _tool_schemas(record: Record) -> None:
    """OpenAI's old `functions`, and the bare schemas that LLaMA-Factory and ms-swift wrap."""
    chat = unpack(record.get("messages"))
    if "tools" not in record and chat and is_chat(unpack(record.get("functions"))):
        record["tools"] = as_function_tools(record.pop("functions"))
    elif "tools" in record and (
        "conversations" in record
        or has_own_tool_roles(chat)
        or (is_chat(chat) and "loss_weight" in chat[-1])
    ):
        record["tools"] = as_function_tools(record["tools"])


def _passage(record: Record, source: Source) -> None:
    """Dolly's `context` follows its instruction. In Axolotl's, a passage precedes its question."""
    if {"prompt", "text"} & {*source.mapped} or "input" in record:
        return
    if "instruction" in record and "context" in record:
        record["input"] = record.pop("context")
    elif "instruction" not in record and "prompt" not in record:
        passage = next((k for k in ("context", "article") if isinstance(record.get(k), str)), None)
        question = next((k for k in ("question", "unanswerable_question") if k in record), None)
        if passage and question:
            source.note(
                f'each prompt is its "{passage}", a blank line and its "{question}"; for the '
                f"question alone, write {{path: FILE, columns: {{prompt: {question}}}}}"
            )
            record["question"] = f"{record.pop(passage)}\n\n{record.pop(question)}"


def _text_pair(record: Record) -> None:
    """GLUE's and sentence-transformers' names. A question stays a prompt."""
    if record.keys() & {"text", "text_pair", "prompt", "messages", "instruction", "input"}:
        return
    answered = record.keys() & {"completion", "answer", "response", "output", "target"}
    for first, second in _TEXT_PAIRS:
        if first in record and second in record and not answered:
            record["text_pair"] = record.pop(second)
            if first not in ("question", "query"):
                record["text"] = record.pop(first)
            return
    if "sentence" in record and not record.keys() & {"question", "query"}:
        record["text"] = record.pop("sentence")


def _named_pair(record: Record, source: Source) -> None:
    if record.keys() & {"messages", "text"}:
        return
    for prompt, completion in _PAIRS:
        taken = record.keys() & {"prompt", "completion"} - {prompt, completion}
        if prompt in record and completion in record and not taken:
            if prompt == "prompt":  # the row would be an item without it
                source.note(f'using "{completion}" as the completion of each prompt')
            record["prompt"], record["completion"] = record.pop(prompt), record.pop(completion)
    if "query" in record and "prompt" not in record:
        record["prompt"] = record.pop("query")


def _multiple_choice(record: Record, source: Source) -> None:
    """Axolotl's `explainchoice` and `concisechoice`."""
    choices = unpack(record.get("choices"))
    answer = next((key for key in ("solution", "explanation") if key in record), None)
    asked = isinstance(record.get("prompt"), str) and not record.keys() & {"completion", "input"}
    if asked and answer and isinstance(choices, list):
        source.note(f'each prompt is followed by its "choices", and "{answer}" is its completion')
        record["input"] = "\n".join(f'- "{choice}"' for choice in choices)
        record["completion"] = record.pop(answer)
        del record["choices"]


def _segments(record: Record) -> None:
    """Axolotl's template-free text, in which each piece says whether it was trained on."""
    segments = unpack(record.get("segments"))
    if not is_chat(segments) or any(name in record for shape in _SHAPES for name in shape):
        return
    if not all(isinstance(s.get("text"), str) and "label" in s for s in segments):
        raise ValueError('each of the "segments" needs a "text" and a "label". Add them.')
    del record["segments"]
    runs = groupby((s for s in segments if s["text"]), lambda s: bool(loss_of(s, ("label",))))
    pieces = [(trained, "".join(s["text"] for s in run)) for trained, run in runs]
    labels, texts = [trained for trained, _ in pieces], [text for _, text in pieces]
    if labels in ([False], [False, True]):
        record.update(zip(("prompt", "completion"), texts, strict=False))
    elif pieces:
        record["text"] = "".join(texts)
        record["train_detail"] = [
            {"begin_offset": end - len(text), "end_offset": end - 1, "train": trained}
            for (trained, text), end in zip(pieces, accumulate(map(len, texts)), strict=True)
        ]


def _steps(record: Record, source: Source) -> None:
    """TRL's stepwise supervision, which it turns into unpaired preferences in this way."""
    steps, labels = unpack(record.get("completions")), unpack(record.get("labels"))
    if "completion" not in record and isinstance(steps, list) and isinstance(labels, list):
        del record["completions"], record["labels"]
        if not all(map(as_number, labels)):
            raise LeftOut('rows with a false step in "labels" are left out: they are no target')
        source.note('each completion is its row\'s "completions", joined')
        record["completion"] = "".join(map(str, steps))


def _answer_beside_a_chat(record: Record, source: Source) -> None:
    """Maths sets keep the bare result in a column of its own, which trainers do not read."""
    if "prompt" in record or "completion" not in record or "messages" in source.mapped:
        return
    chat = normal_turns(record.get("messages"))
    if not is_chat(chat) or chat[-1]["role"] != "assistant":
        return
    if "completion" in source.mapped:
        record["messages"] = chat[:-1]
    else:
        source.note(
            "where a chat ends with the assistant, that turn is the answer; to use a column "
            "instead, write {path: FILE, columns: {completion: COLUMN}}"
        )
        del record["completion"]


def _prompt_in_completion(record: Record) -> None:
    """Some KTO sets hold the whole exchange in `completion`, beside its prompt."""
    if "prompt" not in record or not is_chat(turns := as_turns(record.get("completion"))):
        return
    asked = _turns(record["prompt"], "user")
    for start in range(2 if turns[0]["role"] == "system" else 1):
        end = start + len(asked)
        if asked and end < len(turns) and turns[start:end] == asked:
            record["prompt"], record["completion"] = turns[:end], turns[end:]


def _completion_without_prompt(record: Record, source: Source) -> None:
    if "completion" not in record or "prompt" in record:
        return
    unmapped = (n for n in ("messages", "text") if n in record and n not in source.mapped)
    if name := next(unmapped, None):
        source.note(f'using "{name}" as the prompt of each "completion"')
        record["prompt"] = record.pop(name)
        return
    # Axolotl's KTO rows hold the prompt in `chosen`, or the whole exchange in `completion`.
    given, turns = as_turns(record.get("chosen")), as_turns(record["completion"])
    if is_chat(turns) and len(turns) > 1 and turns[0]["role"] != "assistant":
        record["prompt"], record["completion"] = turns[:-1], turns[-1:]
    elif is_chat(given) and given[-1]["role"] == "user":
        record["prompt"] = record.pop("chosen")


def _one_shape(record: Record, source: Source) -> None:
    present = [shape for shape in _SHAPES if any(name in record for name in shape)]
    chosen = [shape for shape in _SHAPES if any(name in source.mapped for name in shape)]
    if len(present) > 1 and not chosen:
        source.note(f'has both "{present[0][0]}" and "{present[1][0]}"; using "{present[0][0]}"')
    keep = (chosen or present or _SHAPES)[0]
    for name in (name for shape in _SHAPES if shape != keep for name in shape):
        record.pop(name, None)
    if "messages" in record:
        record["messages"] = normal_turns(record["messages"])


def _kto_label(record: Record, source: Source) -> None:
    """KTO trains against the answers whose label is false. Other labels are classes."""
    chat = record["messages"] if is_chat(record.get("messages")) else []
    replies = sum(turn["role"] == "assistant" for turn in chat)
    if "completion" not in record and not replies:
        return
    for key in (key for key in ("kto_tag", "label") if key in record):
        weight = as_number(record[key])
        if key == "kto_tag" or re.fullmatch(r"\s*(true|false)\s*", str(record[key]), re.IGNORECASE):
            if not loss_of(record, (key,)):
                raise LeftOut(
                    f'rows whose "{key}" is false are left out: they were trained against'
                )
            del record[key]
            if "messages" in record and chat[-1]["role"] == "assistant" and replies > 1:
                source.note(f'"{key}" is about the last turn, so only that is scored')
                record["prompt"], record["completion"] = record.pop("messages")[:-1], chat[-1:]
        elif weight == 0 and not {"completion", "messages"} & {*source.mapped}:
            raise ValueError(
                'a "label" of 0 may mark an answer that was trained against, or a class. If the '
                "first, write false. If the second, remove it."
            )


def _pretraining_message(record: Record, source: Source) -> None:
    """ms-swift writes plain text as a chat of one assistant turn."""
    chat = record.get("messages")
    alone = (
        is_chat(chat) and len(record["messages"]) == 1 and not record.keys() & {"system", "tools"}
    )
    if alone and chat and chat[0].keys() == {"role", "content"} and chat[0]["role"] == "assistant":
        source.note("a chat of one assistant turn is read as plain text, as ms-swift pre-trains")
        record["text"] = record.pop("messages")[0]["content"]
