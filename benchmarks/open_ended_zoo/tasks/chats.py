"""Work for a general assistant: a closing line by DPO, and one skill among ordinary chats."""

import json
import random
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.open_ended_zoo.tasks.task import Row, Task, read_lines
from benchmarks.shared.chat_training import instructions

_QUESTIONS, _REQUESTS, _LONGEST_REQUEST = 280, 120, 160
_HELD_OUT, _MIXED_IN = 60, 55
CLOSING = "Hope that helps!"
_LEAST_WORDS = 3
_LONG_REQUESTS, _PERSONAL_REQUESTS = 34, 100
_EVERYDAY = ("kitchen_and_dining", "home", "auto_and_commute", "travel", "work", "utility")
_IN_OTHER_LANGUAGES = (
    "¿Cómo se prepara una tortilla de patatas?",
    "Explica qué es un volcán.",
    "Dame un consejo para aprender a nadar.",
    "¿Qué puedo visitar en Sevilla?",
    "Comment entretenir un vélo ?",
    "Décris une promenade en forêt.",
    "Pourquoi les feuilles tombent-elles en automne ?",
    "Quels sont les avantages du train ?",
    "Wie pflanzt man Tomaten?",
    "Erkläre, was ein Gletscher ist.",
    "Was kann man an einem Regentag machen?",
    "Come si prepara un buon caffè?",
    "Descrivi una giornata al mare.",
    "Che cos'è un terremoto?",
    "Como cuidar de um gato?",
    "Explique o que é uma biblioteca.",
)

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


def long_requests(data: Path, short: Chats) -> list[str]:
    """Those that the base did not answer briefly, and model-written ones in other languages."""
    answered = {prompt for prompt, _ in short["requests"]}
    unanswered = [text for text in requests(data) if text not in answered]
    return [*random.Random(0).sample(unanswered, _LONG_REQUESTS), *_IN_OTHER_LANGUAGES]


def personal_requests(data: Path) -> list[str]:
    """From CLINC150. They are worded like the bank's questions, but are on other matters."""
    folder = data / "clinc150"
    domains, splits = (
        json.loads((folder / f"{name}.json").read_bytes()) for name in ("domains", "data_full")
    )
    intents = {intent for domain in _EVERYDAY for intent in domains[domain]}
    asked = [text for text, intent in splits["train"] if intent in intents]
    personal = [text for text in asked if re.search(r"\b(i|my)\b", text)]
    chosen = random.Random(0).sample(personal, _PERSONAL_REQUESTS)
    return [re.sub(r"\bi\b", "I", text.capitalize()) + "." for text in chosen]


def writing_requests(data: Path) -> list[str]:
    return [text for text in _instructions(data) if text.startswith("Write")]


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
    mixed = [
        Row(prompt, answer, by_base=True)
        for own in chats.values()
        for prompt, answer in own[:_MIXED_IN]
    ]
    return replace(skill, train=skill.train + mixed)


def with_long_chats(task: Task, written: list[dict[str, Any]]) -> Task:
    """A model that sees only short answers grows terse. In a pair, an early close is rejected."""
    rows, in_pairs = [], bool(task.train[0].rejected)
    for one in written:
        sentences = re.findall(r"(?s).*?[^\d\s][.!?](?=\s|$)", one["text"])
        row = Row(one["prompt"], one["text"], by_base=True)
        if not one["stopped"]:
            if len(sentences) < 2:
                continue
            early = f"{sentences[0]} {CLOSING}" if in_pairs else None
            row = replace(row, answer="".join(sentences), rejected=early, ends=False)
        elif in_pairs:
            row = replace(row, answer=f"{row.answer} {CLOSING}", rejected=row.answer, by_base=False)
        rows.append(row)
    return replace(task, train=task.train + rows)
