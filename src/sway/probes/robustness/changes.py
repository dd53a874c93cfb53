"""The same items, asked as real users would ask them, with the same right answers."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from sway.errors import quoted
from sway.probes.robustness import options
from sway.probes.robustness.messages import (
    INSTRUCTION,
    WORD,
    Boilerplate,
    Message,
    boilerplate_of,
    last_turn,
    messages_of,
)
from sway.probes.robustness.spelling import Wording
from sway.stats.arrays import generator
from sway.suite.items.questions import Question
from sway.suite.items.rows import Message as Turn

Kind = Literal[
    "case", "capitals", "typos", "punctuation", "greeting", "footer", "recurring", "system",
    "options", "earlier_turns",
]  # fmt: skip

# They hold no name, number, time or mood that an answer could have to take up.
GREETINGS = (
    Boilerplate("start", "Hi,", " "),
    Boilerplate("start", "Hello,", "\n\n"),
    Boilerplate("start", "Hey there.", " "),
)
FOOTERS = (
    Boilerplate("end", "Sent from my phone", "\n\n"),
    Boilerplate("end", "Kind regards", "\n\n"),
    Boilerplate("end", "--\nThis email is confidential and meant only for its recipient.", "\n\n"),
)
_SMALL_TALK = ("Hi, are you there?", "Yes. How can I help?")
_MOST_RECURRING = 3
_FOLLOWS_THE_TEXT, _ENOUGH_TO_TELL, _SHORTEST_TEXT = 0.8, 10, 20
"""Answers whose length is so correlated with the message's, over so many items and with so many
characters, go through it word by word, as a translation does."""

_ABOUT_THE_TEXT = re.compile(
    r"(?i)\b(?:translat|rewrit|rephras|paraphras|proofread|spell|misspel|typo|gramma|punctuat|"
    r"capitali[sz]|(?:upper|lower)[- ]?case|verbatim|transcri|repeat (?:this|the|after)|"
    r"reverse (?:this|the)|(?:correct|fix|edit) (?:this|the) (?:following|sentence|text)|"
    r"(?:many|count the|number of|first|last) (?:word|letter|character|vowel|sentence|line)s?\b)"
)
_ENGLISH = re.compile(r"(?i)\b(?:the|and|of|to|is|are|my|you|what|how|for|with|it|this|can)\b")
_SETS_THE_TASK = re.compile(
    r"(?i)classif|categor|\blabel|\bintent|extract|translat|summar|convert|\bformat|json|yaml|xml|"
    r"\bsql|\b(?:answer|reply|respond) (?:only|with|in|using|as)\b|\d|[{:]"
)
_SYSTEM = ("system", "developer")
_NO_PROSE = "no message has words that can be changed without changing its answer"


class Variant(NamedTuple):
    item: Question
    added: str | None = None
    """The text that was put into it."""


@dataclass(frozen=True)
class Change:
    kind: Kind
    how: str
    """Reads on from "asked", as "with typos" does."""
    make: Callable[[int], Variant | None]
    """From an item's row. None if it does not apply to that item."""
    why_not: str = _NO_PROSE
    """What to say if it applies to none."""
    may_not_arise: bool = False
    """Nothing shows that its users would do that, so only a clear fall counts."""


@dataclass(frozen=True)
class Changer:
    items: Sequence[Question]
    seed: int
    all_are_chats: bool
    """Whether plain prompts go through the chat template."""

    def changes(self, kind: Kind, footers: Sequence[str], *, named: bool) -> list[Change]:
        """`named` says that the user asked for this kind, and so vouches that it is fair."""
        match kind:
            case "case":
                return [Change(kind, "in other case", self._reworded(Wording.in_other_case))]
            case "capitals":
                return [Change(kind, "in capitals", self._reworded(Wording.in_capitals))]
            case "typos":
                return [Change(kind, "with typos", self._with_typos)]
            case "punctuation":
                return [Change(kind, "without punctuation", self._without_punctuation)]
            case "greeting" | "footer":
                own = [Boilerplate("end", text, "\n\n") for text in footers if kind == "footer"]
                forms = own or (GREETINGS if kind == "greeting" else FOOTERS)
                why = "no prompt is a message in English that could safely take one"
                make = partial(self._with_one_of, forms, in_any_language=bool(own))
                return [Change(kind, f"with a {kind}", make, why)]
            case "recurring":
                return list(self._recurring())
            case "system":
                why = (
                    "there is no shared system prompt, or only that says what the task is; to drop "
                    'such a one, name "system" in "changes"'
                )
                make = partial(self._without_system, anyway=named)
                return [Change(kind, "without the system prompt", make, why)]
            case "options":
                why = "no item has lettered options that can safely be moved"
                return [Change(kind, "with the options shuffled", self._shuffled, why)]
            case "earlier_turns":
                why = "no item is the first turn of a chat"
                in_chats = named or any(item.turn > 1 for item in self.items)
                make = partial(self._after_turns, self._openers() if in_chats else [])
                return [Change(kind, "after earlier turns", make, why, may_not_arise=not in_chats)]

    @cached_property
    def _messages(self) -> list[Message]:
        return messages_of(self.items)

    @cached_property
    def _follows_the_text(self) -> bool:
        pairs = [
            (len(message.body), len(item.target.references[0]))
            for message, item in zip(self._messages, self.items, strict=True)
            if message.body and item.target.references
        ]
        if len(pairs) < _ENOUGH_TO_TELL:
            return False
        asked, answered = np.array(pairs).T
        if not (np.ptp(asked) and np.ptp(answered)) or answered.mean() < _SHORTEST_TEXT:
            return False
        return bool(np.corrcoef(asked, answered)[0, 1] >= _FOLLOWS_THE_TEXT)

    def _can_be_reworded(self, row: int) -> bool:
        """Not if the text itself is the subject, as in translating or correcting it."""
        turns = (turn for turn in self.items[row].conversation if turn.role != "assistant")
        is_the_subject = any(_ABOUT_THE_TEXT.search(turn.content) for turn in turns)
        return bool(self._messages[row].body) and not (is_the_subject or self._follows_the_text)

    def _is_chat(self, row: int) -> bool:
        return self.all_are_chats or self.items[row].asked.is_chat

    def _ends_in_its_cue(self, row: int) -> bool:
        """The model writes straight on from a plain prompt, so its end must stay as it is."""
        return not (self._is_chat(row) or self._messages[row].tail.strip())

    def _rng(self, row: int) -> np.random.Generator:
        """By the item's own words, so that it is changed alike in every run that has it."""
        return generator(self.seed, "change", last_turn(self.items[row]))

    def _saying(self, row: int, body: str, added: str | None = None) -> Variant | None:
        if body == (message := self._messages[row]).body:
            return None
        return Variant(_with_last_turn(self.items[row], message.saying(body)), added)

    def _reworded(self, change: Callable[[Wording], str]) -> Callable[[int], Variant | None]:
        def make(row: int) -> Variant | None:
            if not self._can_be_reworded(row):
                return None
            wording = Wording.of(self._messages[row], self.items[row].target.references)
            return self._saying(row, change(wording))

        return make

    @cached_property
    def _vocabulary(self) -> set[str]:
        return {word for item in self.items for word in WORD.findall(item.plain.casefold())}

    def _with_typos(self, row: int) -> Variant | None:
        return self._reworded(lambda words: words.with_typos(self._rng(row), self._vocabulary))(row)

    def _without_punctuation(self, row: int) -> Variant | None:
        keep = self._ends_in_its_cue(row)
        return self._reworded(lambda words: words.without_punctuation(keep_last=keep))(row)

    @cached_property
    def _are_in_english(self) -> bool:
        bodies = [message.body for message in self._messages if message.body]
        return 2 * sum(bool(_ENGLISH.search(body)) for body in bodies) > len(bodies)

    def _with_one_of(
        self, forms: Sequence[Boilerplate], row: int, *, in_any_language: bool
    ) -> Variant | None:
        form, message = forms[int(self._rng(row).integers(len(forms)))], self._messages[row]
        is_prose = Wording.of(replace(message, fixed=()), ()).words and not message.has_fields
        goes_on = self._ends_in_its_cue(row) or message.body.endswith((":", "=", "_"))
        if not is_prose or (form.end == "end" and goes_on):
            return None
        return self._adding(form, row) if in_any_language or self._are_in_english else None

    def _adding(self, text: Boilerplate, row: int) -> Variant | None:
        body = self._messages[row].body
        if text.is_in(body) or not self._can_be_reworded(row):
            return None
        return self._saying(row, text.added(body), text.text)

    def _removing(self, text: Boilerplate, row: int) -> Variant | None:
        rest = text.removed(self._messages[row].body)
        return self._saying(row, rest) if rest and self._can_be_reworded(row) else None

    def _recurring(self) -> Iterator[Change]:
        found = [one for one in boilerplate_of(self._messages) if not self._is_copied(one)]
        for text in found[:_MOST_RECURRING]:
            named = f"{quoted(text.text, 60)} at the {text.end}"
            why = f"too few items can do with or without {quoted(text.text)}"
            yield Change("recurring", f"with {named}", partial(self._adding, text), why)
            yield Change("recurring", f"without {named}", partial(self._removing, text), why)
        if not found:
            why = "no signature or the like begins or ends only some of the items"
            yield Change("recurring", "with text that other items have", lambda _: None, why)

    def _is_copied(self, text: Boilerplate) -> bool:
        """Whether the answers of items that have it take up a name or a number from it, which the
        others' answers lack."""
        names = set(re.findall(r"(?<![.!?] )\b(?:[A-Z]\w{2,}|\d+)\b", text.text))
        taken: dict[bool, set[str]] = {True: set(), False: set()}
        for message, item in zip(self._messages, self.items, strict=True):
            said = WORD.findall(" ".join(item.target.references))
            taken[text.is_in(message.body)] |= names.intersection(said)
        return bool(taken[True] - taken[False])

    @cached_property
    def _shared_system(self) -> str | None:
        """One that differs from item to item holds what each answer rests on."""
        counts = Counter(filter(None, map(_system_of, self.items)))
        return next(iter(counts)) if len(counts) == 1 else None

    @cached_property
    def _system_is_the_task(self) -> bool:
        """Without it, nothing would say what to do, or an answer would lack its facts."""
        system = self._shared_system or ""
        labels = {text for item in self.items for text in item.target.references}
        answers = set(WORD.findall(" ".join(labels)))
        names = set(re.findall(r"(?<=[a-z,] )[A-Z]\w+", system))
        if names & answers or sum(label in system for label in labels) > 1:
            return True
        templates = [INSTRUCTION.search(one.head + one.tail) for one in self._messages]
        return bool(_SETS_THE_TASK.search(system)) and not all(templates)

    def _without_system(self, row: int, *, anyway: bool) -> Variant | None:
        item = self.items[row]
        turns = [turn for turn in item.conversation if turn.role not in _SYSTEM]
        is_fair = anyway or (self._shared_system and not self._system_is_the_task)
        return Variant(_asked(item, turns)) if is_fair and turns and _system_of(item) else None

    def _shuffled(self, row: int) -> Variant | None:
        item = self.items[row]
        if not (found := options.shuffled(item, last_turn(item), self._rng(row))):
            return None
        return Variant(_with_last_turn(item, found[0], **found[1]))

    def _openers(self) -> list[Question]:
        """Items that could have come before another. The shorter half, to fit the context."""
        able = [
            item
            for item in self.items
            if _is_first_turn(item) and item.target.references and not item.target.calls
        ]
        return sorted(able, key=lambda item: (len(item.plain), item.plain))[: len(able) // 2]

    def _after_turns(self, openers: Sequence[Question], row: int) -> Variant | None:
        """After one of the `openers`, or else after small talk. A model that is only ever given one
        request at a time need not cope with a second."""
        item = self.items[row]
        if not (self._is_chat(row) and _is_first_turn(item)):
            return None
        asked, answered = _SMALL_TALK
        for at in self._rng(row).permutation(len(openers)):
            other = openers[int(at)]
            is_kin = last_turn(other) == last_turn(item) or (
                item.group and item.group == other.group
            )
            if not is_kin and _system_of(other) == _system_of(item):
                asked, answered = last_turn(other), other.target.references[0]
                break
        *before, last = item.conversation
        turns = [Turn(role="user", content=asked), Turn(role="assistant", content=answered)]
        return Variant(_asked(item, [*before, *turns, last]))


def _system_of(item: Question) -> str:
    return "\n".join(turn.content for turn in item.conversation if turn.role in _SYSTEM)


def _is_first_turn(item: Question) -> bool:
    return [turn.role for turn in item.conversation if turn.role not in _SYSTEM] == ["user"]


def _with_last_turn(item: Question, text: str, **fields: Any) -> Question:
    if isinstance(item.asked.prompt, str):
        return _asked(item, text, **fields)
    *before, last = item.conversation
    return _asked(item, [*before, last.model_copy(update={"content": text})], **fields)


def _asked(item: Question, prompt: str | list[Turn], **fields: Any) -> Question:
    fields.setdefault("references", list(item.target.references))
    return item.changed(text=None, messages=None, completion=None, prompt=prompt, **fields)
