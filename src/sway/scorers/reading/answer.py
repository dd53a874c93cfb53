"""What a model wrote, with its thinking set aside."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sway.models.requests import Columns, Finish
from sway.scorers.reading.call_formats import read_calls
from sway.suite.items.chat import Message
from sway.suite.items.end_tokens import without_end_tokens
from sway.suite.items.thinking import closes_thinking, opens_thinking, split_thinking

_CUT_OFF = ("length", "loop")


@dataclass(frozen=True)
class Answer:
    output: str
    """As it was written. Thinking and calls that only the model's own parser can find are given
    in <think> and <tool_call> tags, as a server's are."""
    text: str
    """Without its thinking or its end token. This is what is judged."""
    finish: Finish
    unclosed: bool
    """Whether it ends inside a thinking block."""
    token_ids: Sequence[int] = ()
    stop_assumed: bool = False
    """It was recorded with no word on how it ended."""
    history: tuple[Message, ...] = ()
    """What the model was given, if that held its own earlier answers in the place of the item's."""


def read_answers(columns: Columns) -> list[Answer]:
    """From the columns of a `Generate` request."""
    answers = []
    starts_in_thought = _start_in_thought(columns["text"].tolist(), columns["finish"].tolist())
    messages = columns["message"] if "message" in columns else [""] * len(columns["text"])
    rows = (columns[name] for name in ("text", "finish", "prompt_end", "token_ids"))
    assumed = columns.get("stop_assumed", np.zeros(len(messages), bool)).tolist()
    for output, finish, prompt_end, ids, message, unsaid in zip(
        *rows, messages, assumed, strict=True
    ):
        cut = finish in _CUT_OFF
        opened = opens_thinking(prompt_end) or (cut and starts_in_thought and not prompt_end)
        if message and (tagged := _as_parsed(message, split_thinking(output, opened)[0], cut)):
            output, opened = tagged, False
        text, unclosed = split_thinking(output, opened)
        opening = "<think>" if opened and unclosed else ""  # so that it reads back as unclosed
        text = without_end_tokens(text)
        answers.append(
            Answer(opening + output, text, finish.item(), unclosed, ids.tolist(), unsaid)
        )
    return answers


def _start_in_thought(outputs: Sequence[str], finishes: Sequence[str]) -> bool:
    """Whether a template that sway cannot see opens a thinking block. Then the answers that got
    as far as their end close one that they did not open."""
    closing = [closes_thinking(output) for output in outputs]
    without = sum(not own and end == "stop" for own, end in zip(closing, finishes, strict=True))
    return sum(closing) > without


def _as_parsed(message: str, text: str, cut: bool) -> str | None:
    """The message in the usual tags, if the model's parser found what sway's reading did not."""
    parts = json.loads(message)
    thinking, content = parts["thinking"], parts["content"]
    calls = [] if cut else parts["calls"]  # the parser would close a call that was cut short
    missed_thinking = bool(thinking) and thinking in text and text.strip() != content.strip()
    names = [call.name for call in read_calls(text).calls]
    if not missed_thinking and not (calls and names != [call["name"] for call in calls]):
        return None
    if cut and not (content or parts["calls"]):
        return f"<think>{thinking}"
    thought = f"<think>{thinking}</think>" if thinking else ""
    tagged = (f"<tool_call>{json.dumps(call, ensure_ascii=False)}</tool_call>" for call in calls)
    return "".join([thought, content, *tagged])
