"""The suite's judge: a language model that is asked questions, and says yes or no."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from sway.cache import Cache
from sway.errors import InputError, plural
from sway.events import Events
from sway.models.protocol import ModelSource, Resident
from sway.models.requests import Columns, Decide, Deliberate
from sway.models.scheduler import Caching, Scheduler
from sway.models.views import BASE, FT
from sway.suite.items import Item, Items
from sway.suite.items.thinking import opens_thinking, split_thinking
from sway.suite.models import Models

_ABOUT_TO_ANSWER = 0.5
"""If yes and no together have less of the next token's probability, the judge is likelier to say
something else first, and their ratio is no verdict."""

_TOKEN = re.compile(r"[\W_Ġ]*(yes|no)\W*", re.IGNORECASE)
"""Some servers give a token as its vocabulary spells it, with Ġ for a space."""
_LABEL = r"(?:(?:\w+ ){0,3}(?:answer|verdict)(?: is[\W_]+|[*_ ]*:[\W_]*))?"
_OPENS_WITH = re.compile(rf"[\W_]*{_LABEL}(yes|no)[*_\"' ]*(?:[.,:;!\n—–]|- |\Z)", re.IGNORECASE)
_IS_ONLY = re.compile(rf"[\W_]*{_LABEL}(yes|no)[*_\"'.! ]*", re.IGNORECASE)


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


class JudgeModel:
    """Loads when it is first asked, in the fine-tune's place if both run in this process."""

    def __init__(
        self, models: Models, source: ModelSource, resident: Resident, cache: Cache, events: Events
    ) -> None:
        if source.task != "causal":
            raise InputError(
                f"the judge, {models.name}, is no causal language model. Name a chat model."
            )
        identity = source.identify(cache)
        self.key = identity.key
        """Stands for all that shapes its rulings. With none, they last only for this run."""
        caching = Caching(identity.key, base_key=identity.base_key)
        self._scheduler = Scheduler(source, resident, events, caching, cache=cache)
        self._view, self._events = FT if models.ft else BASE, events
        self._rulings: dict[str, Ruling] = {}

    def ask(self, questions: Sequence[str]) -> list[Ruling]:
        """One token is enough for most. Only where it is not does the judge write a reply."""
        new = [question for question in dict.fromkeys(questions) if question not in self._rulings]
        found = dict(zip(new, self._rule(Decide, new), strict=True))
        open_still = [question for question, ruling in found.items() if ruling is None]
        found |= zip(open_still, self._rule(Deliberate, open_still), strict=True)
        self._rulings |= {question: ruling or Ruling(None) for question, ruling in found.items()}
        return [self._rulings[question] for question in questions]

    def close(self) -> None:
        self._scheduler.close()

    def _rule(
        self, kind: type[Decide | Deliberate], questions: Sequence[str]
    ) -> list[Ruling | None]:
        if not questions:
            return []
        rows = [Item.model_construct(prompt=question) for question in questions]
        request = kind(items=Items(rows, ["a question for the judge"] * len(rows)))
        # What loading remarks on is worded for the fine-tune, and would be taken to be about it.
        label = f"{plural(len(rows), 'call')} to the judge"
        with self._events.task(label), self._events.apart() as notes:
            (columns,) = self._scheduler.measure(request, [self._view])
        for note in notes:
            self._events.note(f"Of the judge: {note}")
        read = _decided if kind is Decide else _written
        return [read(columns, row) for row in range(len(rows))]


def _decided(columns: Columns, row: int) -> Ruling | None:
    """None if the judge has yet to get to its answer."""
    if not columns["fits"][row]:
        return Ruling(None, fits=False)
    if not opens_thinking(columns["prompt_end"][row]):
        mass = {"yes": 0.0, "no": 0.0}
        for token, log_prob in json.loads(columns["likeliest"][row]):
            if word := _TOKEN.fullmatch(token):
                mass[word[1].casefold()] += math.exp(log_prob)
        if (either := mass["yes"] + mass["no"]) >= _ABOUT_TO_ANSWER:
            probability = mass["yes"] / either
            return Ruling(None if probability == 0.5 else probability > 0.5, probability)
    written = _written(columns, row)
    return None if written.yes is None and columns["finish"][row] != "stop" else written


def _written(columns: Columns, row: int) -> Ruling:
    """The word that the reply opens with, or that stands alone on its last line."""
    text, unclosed = split_thinking(
        columns["text"][row], opens_thinking(columns["prompt_end"][row])
    )
    if unclosed or not (text := text.strip()):
        return Ruling(None)
    ended = columns["finish"][row] == "stop"
    found = (_OPENS_WITH.match(text), _IS_ONLY.fullmatch(text.splitlines()[-1]) if ended else None)
    words = {word[1].casefold() for word in found if word}
    return Ruling(words == {"yes"} if len(words) == 1 else None, text=text)
