"""An item through the chat template, with everything that the template reads held fixed."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from typing import Any

from sway.errors import InputError, first_line, quoted
from sway.models.hf.chat.alignment import Aligner
from sway.models.hf.chat.parts import shows
from sway.models.hf.chat.spans import ChatSpans, Refused
from sway.suite.items.chat import Message, Span, as_function_tools
from sway.suite.items.rows import Item
from sway.suite.items.turns import Turn

_CLOCK = "strftime_now"


@dataclass(frozen=True)
class RenderedChat:
    text: str
    spans: list[Span]
    """The characters that are scored."""
    own: Span | None
    """Where the item's own words lie, if it is a `text`."""
    notes: list[str]


class ChatTemplate:
    def __init__(self, tokenizer: Any, variables: Mapping[str, Any], date: str) -> None:
        self._tokenizer, self._variables, self._date = tokenizer, dict(variables), date
        special = {t.content for t in tokenizer.added_tokens_decoder.values() if t.special}
        self._special = frozenset(special | set(tokenizer.all_special_tokens))
        self._aligner = Aligner(self._special)
        templates = tokenizer.chat_template or ""
        sources = " ".join(templates.values()) if isinstance(templates, dict) else templates
        self._names = frozenset(re.findall(r"\w+", sources))
        if unread := self._variables.keys() - self._names:
            raise InputError(
                f'"chat_template_kwargs" sets {quoted(min(unread))}, which the chat template '
                "never reads. Correct or remove it, or save the template that was used in "
                "training beside the adapter."
            )

    @property
    def date(self) -> str | None:
        """The day that the template takes for today, if it asks."""
        return self._date if _CLOCK in self._names else None

    def render(self, item: Item) -> RenderedChat:
        """Raises ValueError if the template refuses the item, or drops a part of it."""
        if not self._tokenizer.chat_template:
            raise ValueError(
                "this is scored as a chat, and the tokenizer has no chat template. Save the "
                "tokenizer that was used in training beside the adapter, or use plain text."
            )
        turns, scored = item.as_chat()
        variables = self._variables | (item.chat_template_kwargs or {})
        objections: list[ValueError] = []
        for spelled, tools in self._spellings(turns, item.tools, variables):
            try:
                render = partial(self._apply, spelled, tools, variables)
                chat = ChatSpans(turns, render, self._aligner, self._special)
                chat.check(scored)
            except ValueError as error:
                objections.append(error)
                continue
            spans = [span for index in scored for span in chat.scored(index)]
            own = chat.content(0) if item.text else None
            return RenderedChat(chat.text, spans, own, [*self._unread(item, turns, chat.text)])
        raise next((e for e in objections[::-1] if not isinstance(e, Refused)), objections[0])

    def text_of(self, item: Item) -> str:
        """Far quicker than `render`. Raises ValueError if the template refuses the item."""
        turns, variables = item.as_chat()[0], self._variables | (item.chat_template_kwargs or {})
        objections = []
        for spelled, tools in self._spellings(turns, item.tools, variables):
            try:
                return self._apply(spelled, tools, variables, len(turns), False)
            except Refused as error:
                objections.append(error)
        raise objections[0]

    def _spellings(
        self, messages: Sequence[Message], tools: Any, variables: dict[str, Any]
    ) -> Iterator[tuple[list[Turn], Any]]:
        """The chat as transformers documents it; then as the templates that differ need it."""
        turns = [message.for_template() for message in messages]
        respellings: list[Callable[[Turn], Turn]] = [dict]
        if any(message.calls for message in messages):
            respellings += [_arguments_as_text, _without_empty_content]
        wrapped = as_function_tools(tools)
        for schemas in [tools] if wrapped == tools else [tools, wrapped]:
            for respell in respellings:
                yield [respell(turn) for turn in turns], schemas
        first = next((i for i, turn in enumerate(turns) if turn["role"] == "user"), 0)
        with suppress(Refused):
            if shows(
                self._apply(turns, tools, variables, first + 1, True), turns[first]["content"]
            ):
                return
        yield [_content_in_parts(turn) for turn in turns], tools

    def _apply(
        self, turns: list[Turn], tools: Any, variables: dict[str, Any], count: int, reply: bool
    ) -> str:
        try:
            template = self._tokenizer.get_chat_template(None, tools)
            text: str = self._tokenizer.apply_chat_template(
                turns[:count],
                tools=tools,
                chat_template=_fixed_clock(self._date) + template if self.date else template,
                tokenize=False,
                add_generation_prompt=reply,
                **variables,
            )
        except Exception as error:
            raise Refused(
                f"the chat template refuses this item: {first_line(error)}. Change its messages."
            ) from error
        return text

    def _unread(self, item: Item, turns: Sequence[Message], text: str) -> Iterator[str]:
        """What the template passes over here just as it did in training."""
        for name in sorted((item.chat_template_kwargs or {}).keys() - self._names):
            yield f'the chat template never reads {quoted(name)} of "chat_template_kwargs"'
        if item.tools and not self._names & {"tools", "custom_tools"}:
            yield 'the chat template never reads "tools"'
        if any(turn.role == "system" and not shows(text, turn.content) for turn in turns):
            yield "the chat template leaves out the system prompt once the assistant has answered"


def _arguments_as_text(turn: Turn) -> Turn:
    """As OpenAI writes them. DeepSeek's templates take nothing else."""

    def as_text(function: Turn) -> Turn:
        return function | {"arguments": json.dumps(function["arguments"], ensure_ascii=False)}

    calls = [call | {"function": as_text(call["function"])} for call in turn.get("tool_calls", [])]
    return turn | {"tool_calls": calls} if calls else turn


def _without_empty_content(turn: Turn) -> Turn:
    bare = "tool_calls" in turn and not turn["content"]
    return {key: value for key, value in turn.items() if key != "content"} if bare else turn


def _content_in_parts(turn: Turn) -> Turn:
    """The templates of some vision models take nothing else."""
    return turn | {"content": [{"type": "text", "text": turn["content"]}]}


@cache
def _fixed_clock(date: str) -> str:
    """A macro that shadows transformers' `strftime_now`, which passes a template no functions."""
    moment = datetime.fromisoformat(date)
    codes = {f"%{c}": moment.strftime(f"%{c}") for c in "aAbBcCdDefFGhHIjmMpRSTuUVwWxXyYzZ"}
    codes |= {f"%-{c}": codes[f"%{c}"].lstrip("0 ") or "0" for c in "deHIjmMS"} | {"%%": "%"}
    return (
        f"{{% macro {_CLOCK}(format) %}}{{% set now = namespace(text=format) %}}"
        f"{{% for code, value in {json.dumps(codes)}.items() %}}"
        "{% set now.text = now.text.replace(code, value) %}{% endfor %}"
        "{{ now.text }}{% endmacro %}\n"
    )
