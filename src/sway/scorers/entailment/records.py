"""Data in a prompt, put into sentences, since an entailment model has only ever read prose."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import regex

_VALUE = r"\[([^\[\]\n]+)\]"
_KEY = r"\p{L}[\w-]*"
_RECORD = regex.compile(rf"(?<!\w)({_KEY}){_VALUE}(?:[,;|]? ?({_KEY}(?: {_KEY})?){_VALUE})+")
_OPENING = regex.compile(r'\{\s*"|\[\s*\{\s*"')
_TRUTH = {"yes": True, "true": True, "no": False, "false": False}
_PREPOSITIONS = ("near", "in", "at", "on", "by", "from")
_KINDS = ("type", "kind")
_NAMES = ("name", "title")


def in_prose(text: str) -> str:
    """With each JSON object, and each record such as `name[Aromi], food[Thai]`, as sentences."""
    parts, done = [], 0
    for opening in _OPENING.finditer(text):
        if opening.start() >= done:
            with suppress(ValueError, RecursionError):
                value, end = json.JSONDecoder().raw_decode(text, opening.start())
                parts += [text[done : opening.start()], " ".join(_sentences(value, "It", ""))]
                done = end
    return _RECORD.sub(_record, "".join([*parts, text[done:]]))


def _record(found: regex.Match[str]) -> str:
    fields = {found[1]: found[2]} | dict(zip(found.captures(3), found.captures(4), strict=True))
    if all(value.isdecimal() for value in fields.values()):  # citations, or indices
        return found[0]
    return " ".join(_sentences(fields, "It", ""))


def _sentences(value: Any, subject: str, field: str) -> Iterator[str]:
    if isinstance(value, dict):
        names = [
            value[key] for key in value if key.lower() in _NAMES and isinstance(value[key], str)
        ]
        if names:
            yield _sentence(subject, field, names[0]) if field else f"This is {names[0]}."
            subject, field = names[0], ""
        for key, member in value.items():
            if not (names and member is names[0]):
                spaced = regex.sub(r"(?<=\p{Ll})(?=\p{Lu})|_", " ", key).lower()
                yield from _sentences(member, subject, f"{field} {spaced}".strip())
    elif isinstance(value, list):
        if any(isinstance(member, dict | list) for member in value):
            for member in value:
                yield from _sentences(member, subject, field)
        elif value:
            yield _sentence(subject, field, " and ".join(map(str, value)))
    elif value is not None:
        yield _sentence(subject, field, str(value))


def _sentence(subject: str, field: str, value: str) -> str:
    truth = _TRUTH.get(value.lower())
    last_word = field.rpartition(" ")[2]
    if truth is None and last_word in _PREPOSITIONS:
        return f"{subject} is {field} {value}."
    if truth is None and last_word in _KINDS:
        return f"{subject} is {'an' if value.lower().startswith(tuple('aeiou')) else 'a'} {value}."
    if truth is None:
        owner = "The" if subject == "It" else f"{subject}'s"
        return f"{owner} {field} is {value.rstrip('.')}."
    if field.startswith("has "):
        return f"{subject} has {'' if truth else 'no '}{field.removeprefix('has ')}."
    return f"{subject} is {'' if truth else 'not '}{field.removeprefix('is ')}."
