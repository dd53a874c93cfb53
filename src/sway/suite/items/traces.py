"""A recorded trace, set step by step against the reference chat that it answers."""

import json
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby, zip_longest
from operator import attrgetter
from typing import Any, NamedTuple

from sway.suite.items.chat import Message
from sway.suite.items.logs import as_messages, with_bad_calls_as_text
from sway.suite.items.turns import is_chat, names_a_role, normal_turns
from sway.suite.items.values import unpack

NO_CALL = "(no call)"
"""The answer to a turn whose calls the trace leaves out."""
_ASSISTANT = ("assistant", "gpt", "model", "function_call", "tool_call")


class _Step(NamedTuple):
    """One call, or the words of a turn that makes none."""

    turn: int
    tool: str
    """Empty for words."""
    said: str
    acts: bool
    """Whether it is a call, or words that a tool answered, and so a call that is written out."""


class _Exchange(NamedTuple):
    """A turn of the user's, and all that the assistant did before the next."""

    asked: str | None
    steps: list[_Step]


def read_trace(output: str | None) -> list[Message] | None:
    """None for an answer that is no list of messages. Raises ValueError for a bad message."""
    if not is_chat(items := unpack(output)):
        return None
    turns = as_messages(items)
    roles = {str(turn.get("role") or turn.get("from")).lower() for turn in turns}
    if not all(map(names_a_role, turns)) or roles.isdisjoint(_ASSISTANT):
        return None
    sound = [with_bad_calls_as_text(turn) for turn in turns]
    silent = [
        turn if "from" in turn or turn.get("content") else turn | {"content": ""} for turn in sound
    ]
    return [Message.model_validate(turn) for turn in normal_turns(silent)]


def replies(chat: Sequence[Message]) -> list[tuple[int, int]]:
    """Where each of the assistant's replies starts, and the turn that holds it. Words that only
    lead up to its next turn, such as "Let me check", belong to that."""
    found, start = [], 0
    for index, (turn, following) in enumerate(zip_longest(chat, chat[1:])):
        if turn.role == "assistant":
            if not turn.calls and following and following.role == "assistant":
                continue
            found.append((start, index))
        start = index + 1
    return found


def answers_in(
    trace: Sequence[Message], chat: Sequence[Message], judged: Sequence[int]
) -> dict[int, str]:
    """What the trace did in the place of each of the chat's `judged` turns, as an answer's text.

    Turns that come before the trace starts get none. Those after its end were not done.
    """
    if len(trace) == len(judged) and all(t.role == "assistant" and not t.calls for t in trace):
        return {index: turn.content for index, turn in zip(judged, trace, strict=True)}
    wanted, made = _exchanges(chat), _exchanges(trace)
    wanted = wanted[_start(wanted, made) :]
    steps = [one.steps for one in made[: len(wanted)]]
    steps[-1] += [step for one in made[len(wanted) :] for step in one.steps if step.acts]
    answers: dict[int, str] = {}
    for reference, own in zip_longest(wanted, steps):
        for index, done in _by_turn(reference.steps, own or [], judged).items():
            answers[index] = _as_answer(done) or (NO_CALL if chat[index].calls else "")
    return answers


def calls_in(trace: Sequence[Message]) -> str:
    return _as_answer([step for one in _exchanges(trace) for step in one.steps if step.acts])


def _exchanges(chat: Sequence[Message]) -> list[_Exchange]:
    found: list[_Exchange] = []
    spoken = {index for _, index in replies(chat)}
    for index, (turn, following) in enumerate(zip_longest(chat, chat[1:])):
        if turn.role == "user":
            found.append(_Exchange(" ".join(turn.content.split()), []))
        elif index in spoken:
            if not found:
                found.append(_Exchange(None, []))
            calls = [_Step(index, call["name"], _as_text(call), True) for call in turn.calls]
            answered = following is not None and following.role == "tool"
            found[-1].steps.extend(calls or [_Step(index, "", turn.content, answered)])
    return found


def _as_text(call: dict[str, Any]) -> str:
    """The same for any order of its arguments."""
    arguments = json.loads(json.dumps(call["arguments"], sort_keys=True))
    return json.dumps({"name": call["name"], "arguments": arguments}, ensure_ascii=False)


def _start(wanted: Sequence[_Exchange], made: Sequence[_Exchange]) -> int:
    """A trace may repeat the whole chat, or hold only what followed one of the user's turns."""
    to_the_end = max(len(wanted) - len(made), 0)
    for start in (to_the_end, *range(len(wanted))):
        pairs = zip(made, wanted[start:], strict=False)
        if all(own.asked in (None, reference.asked) for own, reference in pairs):
            return start
    return to_the_end if made[0].asked is None else 0


def _by_turn(
    wanted: list[_Step], made: list[_Step], judged: Collection[int]
) -> dict[int, list[_Step]]:
    """A call too many goes to the next turn that is judged, or else to the last."""
    done: dict[int, list[_Step]] = {step.turn: [] for step in wanted if step.turn in judged}
    wanted = _in_the_order_of(made, wanted)
    extra: list[_Step] = []
    keys = (attrgetter("said"), attrgetter("tool", "acts"))
    for reference, own in _paired(wanted, _in_the_order_of(wanted, made), keys):
        if reference is None:
            if own and own.acts:
                extra.append(own)
        elif reference.turn in done:
            done[reference.turn] += [*extra, own] if own else extra
            extra = []
    if done:
        done[max(done)] += extra
    return done


def _in_the_order_of(others: list[_Step], steps: list[_Step]) -> list[_Step]:
    """The calls of one turn are made together, so their order is no part of the answer."""
    by_call = {step.said: at for at, step in enumerate(others)}
    by_tool = {step.tool: at for at, step in enumerate(others)}

    def position(step: _Step) -> int:
        return by_call.get(step.said, by_tool.get(step.tool, len(others)))

    turns = groupby(steps, attrgetter("turn"))
    return [step for _, together in turns for step in sorted(together, key=position)]


def _paired(
    wanted: list[_Step], made: list[_Step], keys: Sequence[Callable[[_Step], Hashable]]
) -> Iterator[tuple[_Step | None, _Step | None]]:
    """In order: those that agree on the first key, between them on the next, and then any."""
    if not keys:
        yield from zip_longest(wanted, made)
        return
    ours, theirs = ([keys[0](step) for step in steps] for steps in (wanted, made))
    for tag, *ends in SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes():
        rest = () if tag == "equal" else keys[1:]
        yield from _paired(wanted[ends[0] : ends[1]], made[ends[2] : ends[3]], rest)


def _as_answer(steps: Sequence[_Step]) -> str:
    """Words beside a call are not judged."""
    acts = [step for step in steps if step.acts]
    if acts and all(step.tool for step in acts):
        return f"[{', '.join(step.said for step in acts)}]"
    said = (f"<tool_call>{one.said}</tool_call>" if one.tool else one.said for one in acts or steps)
    return "\n".join(said)
