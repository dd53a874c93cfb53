"""Chats in which a model reads its own earlier answers, as it does in use."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from sway.models.requests import Generate
from sway.scorers.reading.answer import Answer
from sway.suite.items import Item, Items
from sway.suite.items.chat import Message
from sway.suite.items.conversations import Chats
from sway.suite.items.questions import Question


def rounds(chats: Chats) -> list[list[int]]:
    """The rows that can be asked together: every chat's first turn, then every second."""
    by_depth = defaultdict(list)
    for row in range(len(chats.previous)):
        by_depth[len(chats.up_to(row))].append(row)
    return [by_depth[depth] for depth in sorted(by_depth)]


def asking(
    request: Generate, rows: Sequence[int], histories: Sequence[Sequence[Message]]
) -> Generate:
    """The request for some of its rows. Those that have a history are given it as their prompt."""
    items = request.items.take(rows)
    asked: list[Item] = [
        item.model_copy(update={"prompt": list(history)}) if history else item
        for item, history in zip(items, histories, strict=True)
    ]
    return replace(request, items=Items(asked, items.places))


def answers_in_turn(
    request: Generate,
    questions: Sequence[Question],
    chats: Chats,
    write: Callable[[Generate], list[Answer]],
    write_on: Callable[[Generate, Sequence[Answer]], list[Answer]] | None,
) -> list[Answer]:
    """One request for each round. `write_on` finishes cut-off answers that a later turn reads."""
    answers: dict[int, Answer] = {}

    def history_of(row: int) -> tuple[Message, ...]:
        if (before := chats.previous[row]) is None:
            return ()
        earlier, answer = questions[before].conversation, answers[before]
        reply, *rest = questions[row].conversation[len(earlier) :]
        if not _is_a_call(reply, rest):
            reply = Message(role="assistant", content=answer.text)
        return (*(answer.history or earlier), reply, *rest)

    for rows in rounds(chats):
        histories = {row: history_of(row) for row in rows}
        written = dict(zip(rows, write(asking(request, rows, [*histories.values()])), strict=True))
        cut = [row for row in rows if written[row].finish == "length" and not chats.is_last[row]]
        if cut and write_on:
            again = asking(request, cut, [histories[row] for row in cut])
            written.update(zip(cut, write_on(again, [written[row] for row in cut]), strict=True))
        answers |= {row: replace(written[row], history=histories[row]) for row in rows}
    return [answers[row] for row in range(len(questions))]


def _is_a_call(reply: Message, rest: Sequence[Message]) -> bool:
    """sway runs no tools, and the file's results answer only the file's call, so that stays."""
    return any(turn.calls or turn.role == "tool" for turn in (reply, *rest[:2]))
