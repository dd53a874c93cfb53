"""The suite's judge: a language model that replies in one word, or a reward model."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sway.cache import Cache
from sway.errors import InputError, plural
from sway.events import Events
from sway.models.protocol import ModelSource, Resident
from sway.models.requests import Columns, Decide, Deliberate, Predict, Request
from sway.models.scheduler import Caching, Scheduler
from sway.models.views import BASE, FT
from sway.stats.arrays import Floats
from sway.suite.items import Item, Items
from sway.suite.items.thinking import opens_thinking, split_thinking
from sway.suite.models import Models

_ABOUT_TO_ANSWER = 0.5
"""If the allowed words together have less of the next token's probability, the judge is likelier
to say something else first, and their ratio is no verdict."""

_YES_OR_NO = ("yes", "no")
_LABEL = (
    r"(?:(?:\w+ ){0,3}(?:answer|verdict)(?: is[\W_]+|[*_ ]*:[\W_]*))?(?:(?:candidate|answer) )?"
)


@dataclass(frozen=True)
class Ruling:
    yes: bool | None
    """None if the judge said neither, or could not read the question."""
    probability: float | None = None
    """Of yes rather than no, where that could be read."""
    text: str = ""
    """What it wrote, without its thinking, where the ruling was read from that."""
    fits: bool = True
    """Whether the question fits its context."""


@dataclass(frozen=True)
class Choice:
    """A `Ruling` among any words."""

    word: str | None
    shares: Mapping[str, float] | None = None
    """Each word's share of their probability, where that could be read."""
    text: str = ""
    fits: bool = True


class JudgeModel:
    """Loads when it is first asked, in the fine-tune's place if both run in this process."""

    def __init__(
        self, models: Models, source: ModelSource, resident: Resident, cache: Cache, events: Events
    ) -> None:
        if source.task not in ("causal", "regression"):
            raise InputError(
                f"the judge, {models.name}, is no causal language model. Name a chat model, or for "
                "win_rate a reward model with one output."
            )
        self.name, self.gives_rewards = models.name, source.task == "regression"
        identity = source.identify(cache)
        self.key = identity.key
        """Stands for all that shapes its rulings. With none, they last only for this run."""
        caching = Caching(identity.key, base_key=identity.base_key)
        self._scheduler = Scheduler(source, resident, events, caching, cache=cache)
        self._view, self._events = FT if models.ft else BASE, events
        self._choices: dict[str, Choice] = {}

    def ask(self, questions: Sequence[str]) -> list[Ruling]:
        """Questions to which the reply is yes or no."""
        return [
            Ruling(
                None if one.word is None else one.word == "yes",
                one.shares["yes"] if one.shares else None,
                one.text,
                one.fits,
            )
            for one in self.choose(questions, _YES_OR_NO)
        ]

    def choose(self, questions: Sequence[str], words: Sequence[str]) -> list[Choice]:
        """Among lower-case words. One token is enough for most questions, and only where it is
        not does the judge write a reply."""
        if self.gives_rewards:
            raise InputError(
                f"the judge, {self.name}, is a reward model, which can be asked no question and "
                "reads no rubric. Name a chat model."
            )
        new = [question for question in dict.fromkeys(questions) if question not in self._choices]
        found = dict(zip(new, self._rule(Decide, new, words), strict=True))
        open_still = [question for question, choice in found.items() if choice is None]
        found |= zip(open_still, self._rule(Deliberate, open_still, words), strict=True)
        self._choices |= {question: choice or Choice(None) for question, choice in found.items()}
        return [self._choices[question] for question in questions]

    def rewards(self, answered: Items[Item], *, truncate: bool) -> Floats:
        """Of prompts with their completions: as chats if it has a template, or else as text."""
        with self._events.apart() as notes:
            model: Any = self._scheduler.model
        self._pass_on(notes)
        rows = []
        for item in answered:
            if model.item_tokenizer.tokenizer.chat_template:
                rows.append(item.model_copy(update={"prompt": item.as_chat()[0][:-1]}))
            else:
                prompt = Item.model_construct(prompt=item.prompt).plain
                rows.append(Item.model_construct(prompt=prompt, completion=item.completion))
        request = Predict(items=Items(rows, answered.places), truncate=truncate)
        return self._measure(request)["logits"][:, 0].astype(float)

    def close(self) -> None:
        self._scheduler.close()

    def _rule(
        self, kind: type[Decide | Deliberate], questions: Sequence[str], words: Sequence[str]
    ) -> list[Choice | None]:
        if not questions:
            return []
        rows = [Item.model_construct(prompt=question) for question in questions]
        columns = self._measure(kind(items=Items(rows, ["a question for the judge"] * len(rows))))
        read = _decided if kind is Decide else _written
        return [read(columns, row, words) for row in range(len(rows))]

    def _measure(self, request: Request) -> Columns:
        label = f"{plural(len(request.items), 'call')} to the judge"
        with self._events.task(label), self._events.apart() as notes:
            (columns,) = self._scheduler.measure(request, [self._view])
        self._pass_on(notes)
        return columns

    def _pass_on(self, notes: Sequence[str]) -> None:
        """What loading remarks on is worded for the fine-tune, and would seem to be about it."""
        for note in notes:
            self._events.note(f"Of the judge: {note}")


def _decided(columns: Columns, row: int, words: Sequence[str]) -> Choice | None:
    """None if the judge has yet to get to its answer."""
    if not columns["fits"][row]:
        return Choice(None, fits=False)
    if not opens_thinking(columns["prompt_end"][row]):
        mass = dict.fromkeys(words, 0.0)
        for token, log_prob in json.loads(columns["likeliest"][row]):
            # Some servers give a token as its vocabulary spells it, with Ġ for a space.
            if word := re.fullmatch(rf"(?i)[\W_Ġ]*({'|'.join(words)})\W*", token):
                mass[word[1].casefold()] += math.exp(log_prob)
        if (total := sum(mass.values())) >= _ABOUT_TO_ANSWER:
            best, *level = (word for word in words if mass[word] == max(mass.values()))
            return Choice(None if level else best, {word: mass[word] / total for word in words})
    written = _written(columns, row, words)
    return None if written.word is None and columns["finish"][row] != "stop" else written


def _written(columns: Columns, row: int, words: Sequence[str]) -> Choice:
    """The word that the reply opens with, or that stands alone on its last line."""
    text, unclosed = split_thinking(
        columns["text"][row], opens_thinking(columns["prompt_end"][row])
    )
    if unclosed or not (text := text.strip()):
        return Choice(None)
    stated = rf"(?i)[\W_]*{_LABEL}({'|'.join(words)})[*_]*(?: is better)?"
    found = [re.match(rf"{stated}[*_\"'\]) ]*(?:[.,:;!\n—–]|- |\Z)", text)]
    if columns["finish"][row] == "stop":
        found.append(re.fullmatch(rf"{stated}[*_\"'\]).! ]*", text.splitlines()[-1]))
    said = {word[1].casefold() for word in found if word}
    return Choice(said.pop() if len(said) == 1 else None, text=text)
