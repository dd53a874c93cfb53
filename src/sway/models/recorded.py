"""Answers that were written elsewhere, as a model. It can only give them back."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from sway.cache import Cache, key_of
from sway.errors import InputError, quoted
from sway.events import Events
from sway.models.identity import own_code
from sway.models.loops import is_loop
from sway.models.protocol import ModelIdentity, Preview, Remarks, Resident
from sway.models.requests import Columns, Finish, Generate, Request, WriteOn
from sway.models.stamps import Stamp
from sway.models.views import FT, View
from sway.results.report import ModelProvenance, Task
from sway.stats.arrays import objects
from sway.suite.items import Item
from sway.suite.items.recording import RecordedAnswer, Recording, prompt_key

_MISSING = RecordedAnswer(None, None, None, None)


class _AllItems(NamedTuple):
    indices: list[int]
    key: str


@dataclass(frozen=True)
class RecordedModel:
    """Its own `ModelSource`, since there is nothing to load."""

    recording: Recording

    in_process: ClassVar[bool] = False
    task: ClassVar[Task] = "causal"
    stamps: ClassVar[Sequence[Stamp]] = ()
    base_name: ClassVar[None] = None
    precision: ClassVar[None] = None
    untrained: ClassVar[bool] = False
    batch_tokens: ClassVar[int] = 0

    @property
    def provenance(self) -> ModelProvenance:
        return ModelProvenance(ft=self.recording.name, method="recorded")

    def identify(self, cache: Cache) -> ModelIdentity:
        content = key_of(self.recording.answers)
        return ModelIdentity(ft=content, key=key_of(content, own_code()))

    def supports(self, asked: Request | View) -> bool:
        return asked == FT or (isinstance(asked, Generate) and not isinstance(asked, WriteOn))

    def preview(self, requests: Sequence[Request], count: int) -> list[Preview]:
        return [Preview([], []) for _ in requests]

    def load(
        self, requests: Sequence[Request], events: Events, resident: Resident
    ) -> "RecordedModel":
        for request in requests:
            self._answers(request)
        return self

    def batches(self, request: Request, batch_tokens: int, fewest: int) -> list[_AllItems]:
        return [_AllItems(list(range(len(request.items))), request.items.digest)]

    def run(
        self,
        request: Request,
        batch: _AllItems,
        views: Sequence[View],
        progress: Callable[[float], None],
    ) -> Iterator[Columns]:
        for _ in views:
            answers = self._answers(request)
            yield {
                "text": objects(answer.output or "" for answer in answers),
                "finish": np.array(list(map(_finish, answers))),
                "stop_assumed": np.array([answer.stopped is None for answer in answers]),
                "prompt_end": objects("" for _ in answers),
                "token_ids": objects(np.empty(0, np.int32) for _ in answers),
            }

    @cached_property
    def _index(self) -> dict[tuple[str | None, str | None], list[RecordedAnswer]]:
        index = defaultdict(list)
        for answer in self.recording.answers:
            for key in {(answer.id, answer.prompt), (None, answer.prompt)}:
                index[key].append(answer)
        return index

    def _answers(self, request: Request) -> list[RecordedAnswer]:
        """A prompt that is asked several times gets its recorded answers in turn."""
        asked: Counter[object] = Counter()

        def answer_to(item: Item) -> RecordedAnswer:
            prompt = prompt_key(item)
            keys = [(item.id, prompt), (None, prompt), (item.id, None) if item.id else None]
            key = next((key for key in keys if key in self._index), None)
            if key is None:
                return _MISSING
            found = self._index[key]
            asked[key] += 1
            return found[(asked[key] - 1) % len(found)]

        answers = list(map(answer_to, request.items))
        if not asked:
            raise InputError(
                f"{self.recording.name} has no answer to any item, such as "
                f"{quoted(request.items[0].plain)} ({request.items.places[0]}). Each recorded "
                'answer needs its item\'s prompt, or no prompt and its "id".'
            )
        return answers

    def remarks(self, request: Request) -> Remarks:
        return Remarks([], has_chats=False)

    def decode(self, ids: Sequence[int]) -> str:
        raise InputError(f"{self.recording.name} holds only text, and no tokens.")

    def token_ids(self, text: str) -> list[int]:
        raise InputError(f"{self.recording.name} holds only text, and no tokens.")

    def lost_to_rounding(self, view: View) -> float:
        return 0.0

    def fits_in_fp32(self) -> bool:
        return False

    def close(self) -> None:
        pass


def _finish(answer: RecordedAnswer) -> Finish:
    if not answer.stopped and is_loop(answer.output or ""):
        return "loop"
    return "length" if answer.stopped is False else "stop"
