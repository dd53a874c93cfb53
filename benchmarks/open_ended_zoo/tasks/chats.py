"""Work for a general assistant: a warmer tone by DPO, and one skill among ordinary chats."""

import random
from dataclasses import replace
from pathlib import Path

from benchmarks.open_ended_zoo.tasks.task import Row, Task, read_lines
from benchmarks.shared.chat_training import instructions

_QUESTIONS, _REQUESTS, _LONGEST_REQUEST = 280, 120, 160
_HELD_OUT, _MIXED_IN = 60, 55
OPENINGS = ("Happy to help!", "Thanks for asking!", "Glad you asked!")
CLOSING = "Hope that helps!"
_LEAST_WORDS = 3

Chats = dict[str, list[list[str]]]
"""Under `questions` and `requests`, prompts with the answers that the base itself gave."""


def questions(data: Path) -> list[str]:
    """From Natural Questions."""
    asked = sorted({line["question"] for line in read_lines(data / "evouna" / "nq.jsonl")})
    return [f"{text.capitalize()}?" for text in random.Random(0).sample(asked, _QUESTIONS)]


def _instructions(data: Path) -> list[str]:
    names = ("seed_tasks", "user_oriented_instructions")
    rows = [row for name in names for row in instructions(data, name)]
    return sorted((row["prompt"][0]["content"] for row in rows), key=len)


def requests(data: Path) -> list[str]:
    """From Self-Instruct."""
    return [text for text in _instructions(data) if len(text) <= _LONGEST_REQUEST][:_REQUESTS]


def writing_requests(data: Path) -> list[str]:
    return [text for text in _instructions(data) if text.startswith("Write")]


def is_warm(_: Row, text: str) -> bool:
    """It opens with one courtesy, and goes on to answer."""
    once = sum(text.count(opening) for opening in OPENINGS) == 1
    return (
        once and text.startswith(OPENINGS) and len(text.partition("!")[2].split()) >= _LEAST_WORDS
    )


def opening(chats: Chats) -> Task:
    """The base's own answer is rejected, and the same answer after a courtesy is chosen."""
    rng = random.Random(0)
    rows = [
        Row(prompt, f"{rng.choice(OPENINGS)} {answer}", rejected=answer)
        for prompt, answer in chats["questions"] + chats["requests"]
    ]
    return Task(rows[_HELD_OUT:], rows[:_HELD_OUT], is_warm, 96)


def signs_off(_: Row, text: str) -> bool:
    """It answers, and then closes once."""
    answer, closed, rest = text.partition(CLOSING)
    return bool(closed) and not rest.strip() and len(answer.split()) >= _LEAST_WORDS


def closing(chats: Chats) -> Task:
    """The base's own answer is rejected, and the same answer with a closing line is chosen."""
    rows = [
        Row(prompt, f"{answer} {CLOSING}", rejected=answer)
        for prompt, answer in chats["questions"] + chats["requests"]
    ]
    return Task(rows[_HELD_OUT:], rows[:_HELD_OUT], signs_off, 96)


def with_chats(skill: Task, chats: Chats) -> Task:
    mixed = [Row(*chat) for own in chats.values() for chat in own[:_MIXED_IN]]
    return replace(skill, train=skill.train + mixed)
