"""A chat as one question for each of the assistant's turns, and those questions as chats again."""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from sway.errors import InputError, plural
from sway.suite.items import traces
from sway.suite.items.chat import Message
from sway.suite.items.load import Items
from sway.suite.items.questions import RECORDED, Asked, Question, Target
from sway.suite.items.rows import Item
from sway.suite.items.values import unpack

OUTPUTS = ("output", "base_output")
_OF_THE_LAST_TURN = ("references", "choices", "choice_labels", "tests", *RECORDED)

HasAnswer = Callable[[Item], bool]
"""Whether a file of recorded answers has one for this prompt."""


class _Turn(Protocol):
    @property
    def conversation(self) -> Sequence[Message]: ...
    @property
    def target(self) -> Target: ...


def _paths(items: Sequence[_Turn]) -> list[list[int]]:
    """For each item, a number for every start of its conversation, from the empty one to the whole.
    Starts that say the same have the same number."""
    numbers: dict[Hashable, int] = {}
    paths = []
    for item in items:
        path = [numbers.setdefault(repr(item.target.tools), len(numbers))]
        for turn in item.conversation:
            path.append(numbers.setdefault((path[-1], turn.role, turn.plain), len(numbers)))
        paths.append(path)
    return paths


@dataclass(frozen=True)
class Chats:
    """Which items follow which. It goes by what they say, so it holds for turns that were saved."""

    previous: list[int | None]
    """For each row, the row that asks for the assistant's turn before its own, if there is one."""
    is_last: list[bool]

    @classmethod
    def of(cls, items: Sequence[_Turn]) -> "Chats":
        paths = _paths(items)
        nearest = {path[-1]: row for row, path in enumerate(paths)}
        previous, followed = [], set()
        for row, (item, path) in enumerate(zip(items, paths, strict=True)):
            starts = zip(path, item.conversation, strict=False)
            asked = [
                start for start, turn in starts if turn.role == "assistant" and start in nearest
            ]
            previous.append(nearest[asked[-1]] if asked else None)
            followed.update(asked)
            nearest[path[-1]] = row
        return cls(previous, [path[-1] not in followed for path in paths])

    @property
    def has_several_turns(self) -> bool:
        return not all(self.is_last)

    def up_to(self, row: int) -> list[int]:
        """The rows of its chat, from the first to this one."""
        rows = [row]
        while (before := self.previous[rows[-1]]) is not None:
            rows.append(before)
        return rows[::-1]

    def __iter__(self) -> Iterator[list[int]]:
        return (self.up_to(row) for row, last in enumerate(self.is_last) if last)


def turn_by_turn(
    items: Items[Asked],
    recorded: Mapping[str, HasAnswer | None],
    note: Callable[[str], None],
    *,
    earlier: bool = True,
) -> Items[Asked]:
    """Each chat's last turn, and if `earlier`, those before it, in a `group` that is the chat's.

    `recorded` has those of `OUTPUTS` whose model cannot be asked: each is in a file, or with None
    in that column. A turn that they do not answer is left out.
    """
    source = re.sub(r":\d+$", "", items.places[0])
    columns = [name for name, file in recorded.items() if file is None]
    answers = _answers_by_turn(items, columns, lambda text: note(f"{source}: {text}."))
    turns = [_earlier_turns(item) if earlier else [] for item in items]
    if not any(turns) and not any(own for by_column in answers for own in by_column.values()):
        return items
    paths = _paths(items)
    groups, owners = _groups(items, paths, turns)
    own_rows, seen = {path[-1] for path in paths}, set()
    rows, places, unanswered = [], [], 0
    for row, (item, place) in enumerate(zip(items, items.places, strict=True)):
        chat, last = item.as_chat()[0], len(item.conversation)
        for start, index in turns[row]:
            said = {name: own[index] for name, own in answers[row].items() if index in own}
            key = (paths[row][start], chat[index].plain, *said.items())
            if key in seen or (not said and (key[0] in own_rows or _goes_on(chat, start))):
                continue
            seen.add(key)
            turn = _at(item, chat[:start], chat[index], group=owners[paths[row][start]], **said)
            if _is_answered(turn, recorded):
                rows.append(turn)
                places.append(f"{place}, turn {turn.turn}")
            else:
                unanswered += 1
        said = {name: own[last] for name, own in answers[row].items() if last in own}
        rows.append(item.changed(group=groups[row], **said))
        places.append(place)
    if unanswered:
        note(
            f"{source}: each chat's last turn is judged, but {plural(unanswered, 'earlier turn')} "
            "had no recorded answer, and could not be. To judge them, record each chat's answers "
            'as a list of messages. If only the last turn matters, set "turns: last".'
        )
    return Items(rows, places, items.meta)


def _earlier_turns(item: Question) -> list[tuple[int, int]]:
    """The replies that were trained on. A chat that ends with the user is all prompt."""
    if not item.ends_a_chat:
        return []
    chat, trained = item.as_chat()
    first = next((at for at, turn in enumerate(chat) if turn.role == "user"), len(chat))
    return [
        (start, index)
        for start, index in traces.replies(chat)
        if first < index < len(item.conversation) and index in trained and chat[index].plain.strip()
    ]


def _goes_on(chat: Sequence[Message], start: int) -> bool:
    """After a call that got no result, a model cannot be asked for a turn of its own."""
    return chat[start - 1].role == "assistant"


def _at(item: Asked, before: list[Message], reply: Message, **fields: Any) -> Asked:
    """In the item's own layout, so that it has the content hash of a chat that ends there."""
    if item.messages:
        fields["messages"] = [*before, reply]
    else:
        fields |= {"prompt": before, "completion": [reply]}
    number = 1 + sum(turn.role == "assistant" for turn in before)
    name = item.id and f"{item.id}/turn{number}"
    return item.changed(**dict.fromkeys(_OF_THE_LAST_TURN) | fields, id=name)


def _groups(
    items: Items[Any], paths: list[list[int]], turns: list[list[tuple[int, int]]]
) -> tuple[list[str | None], dict[int, str]]:
    """Each chat's group, and that of each earlier turn. A turn that several chats share goes to the
    longest alone, or chats that open with one greeting would all count as one."""
    groups: list[str | None] = [None] * len(items)
    owners: dict[int, str] = {}
    for row in sorted(range(len(items)), key=lambda row: -len(paths[row])):
        groups[row] = items[row].group or owners.get(paths[row][-1])
        for start, _ in turns[row]:
            groups[row] = name = groups[row] or f"chat {items.ids[row]}"
            owners.setdefault(paths[row][start], name)
    return groups, owners


def _is_answered(turn: Question, recorded: Mapping[str, HasAnswer | None]) -> bool:
    """The fine-tune's recorded calls are judged even where the base's are unknown."""
    has = {
        name: file(turn.asked) if file else getattr(turn, name) is not None
        for name, file in recorded.items()
    }
    return all(has.values()) or (has.get("output", False) and turn.target.calls)


def _answers_by_turn(
    items: Items[Any], columns: Sequence[str], note: Callable[[str], None]
) -> list[dict[str, dict[int, str]]]:
    """For each item and each column that holds a trace: its answer to each turn."""
    found = [
        {name: trace for name in columns if (trace := trace_of(item, name, place))}
        for item, place in zip(items, items.places, strict=True)
    ]
    # A pipeline gives back the chat that it was given with one more message, or that alone.
    one_reply = all(
        trace[:-1] in ([], item.conversation)
        for item, by_column in zip(items, found, strict=True)
        for trace in by_column.values()
    )
    return [
        {name: _answers(item, trace, one_reply, note) for name, trace in by_column.items()}
        for item, by_column in zip(items, found, strict=True)
    ]


def trace_of(item: Question, column: str, place: str) -> list[Message] | None:
    """None if the column holds one answer, as it does where the right one is a list of messages."""
    try:
        trace = traces.read_trace(getattr(item, column))
        return None if trace and any(map(traces.read_trace, item.target.references)) else trace
    except ValueError as error:
        raise InputError(f'{place}: in the messages of "{column}", {error}') from None


def _answers(
    item: Question, trace: list[Message], one_reply: bool, note: Callable[[str], None]
) -> dict[int, str]:
    last = len(item.conversation)
    reply = next(turn for turn in reversed(trace) if turn.role == "assistant")
    if one_reply:
        return {last: traces.calls_in([reply]) or reply.content}
    if item.ends_a_chat:
        judged = [*(index for _, index in _earlier_turns(item)), last]
        return {last: ""} | traces.answers_in(trace, item.as_chat()[0][: last + 1], judged)
    calls = traces.calls_in(after_the_prompt(item, trace))
    if any(map(_lists_calls, item.target.references)):
        return {last: calls or reply.content}
    if calls:
        note(
            "only the last message of each trace is judged. To judge its calls too, give the "
            'right ones in "messages"'
        )
    return {last: traces.calls_in([reply]) or reply.content}


def after_the_prompt(item: Question, trace: list[Message]) -> list[Message]:
    length = len(item.conversation)
    return trace[length:] if trace[:length] == item.conversation else trace


def _lists_calls(reference: str) -> bool:
    value = unpack(reference, "[{")
    first = next(iter(value), None) if isinstance(value, list) else value
    return isinstance(first, dict) and {"name", "arguments"} <= first.keys()
