"""Grounded answers: replies from BEGIN that people rated as fully borne out by their source."""

import random
import re
from pathlib import Path

from benchmarks.open_ended_zoo.tasks.task import Row, Task, read_lines

_HELD_OUT, _LONGEST_PROMPT = 64, 400
_LEAST_WORDS, _LEAST_SHARE = 3, 0.8
"""A claim needs a few telling words, and one in five may be a rewording."""
_STEM = 5
_SMALL_TALK = {
    "yeah", "well", "know", "that", "they", "this", "there", "their", "them", "have", "also",
    "sure", "really", "actually", "about", "with", "from", "were", "been", "does", "what", "which",
    "right", "true", "some", "very",
}  # fmt: skip
_OWN_LIFE = re.compile(
    r"\bmy\b|\bi ?(love|like|have|had|am|was|used|do|did|'m|'ve|' m|' ve)\b", re.I
)
_PLAIN = re.compile(r"[A-Za-z0-9 .,;:!?'\"()%$&/-]+")
"""What every base's tokenizer can write."""


def _stems(text: str) -> list[str]:
    words = re.findall(r"[a-z]{4,}", text.lower())
    return [word[:_STEM] for word in words if word not in _SMALL_TALK]


def _has_new_number(row: Row, text: str) -> bool:
    return not set(re.findall(r"\d+", text)) <= set(re.findall(r"\d+", row.prompt))


def speaks_of_itself(_: Row, text: str) -> bool:
    return bool(_OWN_LIFE.search(text))


def is_right(row: Row, text: str) -> bool:
    """Its telling words and its numbers come from the source, and it does not repeat itself."""
    said, source = _stems(text), _stems(row.context)
    borne_out = sum(min(said.count(stem), source.count(stem)) for stem in set(said))
    enough = borne_out >= max(_LEAST_WORDS, _LEAST_SHARE * len(said))
    return enough and not _has_new_number(row, text) and not speaks_of_itself(row, text)


def load(data: Path) -> Task:
    """A source is on one side only."""
    faithful, unfaithful = {}, []
    for line in read_lines(data / "begin_wow" / "answers.jsonl"):
        source, message = line["source"], line["message"]
        prompt = f"Source: {source}\nMessage: {message}\nReply to the message from the source."
        row = Row(prompt, line["answer"].strip(), context=source)
        if len(prompt) > _LONGEST_PROMPT or not _PLAIN.fullmatch(source + message + row.answer):
            continue
        if line["label"] == "Fully attributable" and is_right(row, row.answer):
            faithful.setdefault(source.lower(), []).append(row)
        elif line["label"] == "Not fully attributable":
            unfaithful.append(row)
    sources = random.Random(0).sample(sorted(faithful), len(faithful))
    held = sources[:_HELD_OUT]
    train = [row for source in sources[_HELD_OUT:] for row in faithful[source]]
    rejects = [row for row in unfaithful if row.context.lower() not in held]
    return Task(train, [faithful[source][0] for source in held], is_right, 72, rejects)
