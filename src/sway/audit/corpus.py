"""What several checks need to know of the training rows, worked out once."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sway.audit.rows import TrainingRows
from sway.audit.words import template_of, words_of
from sway.scorers.reading import LABEL_WORDS, MOST
from sway.scorers.reading.final_answer import final_answer_in
from sway.scorers.reading.words import bare
from sway.stats.arrays import Ints, generator
from sway.suite.items.questions import as_reference

_ROWS_FOR_LABELS, _ROWS_FOR_FORMS = 20_000, 500
_ROWS_A_LABEL = 3
"""Two prompts may share an answer by chance, or because one is a paraphrase of the other."""
_ROWS_IN_A_MIX, _LABELS_IN_A_MIX = 5, 2
_LONGEST_LABEL = 20 * LABEL_WORDS
"""In characters. It spares long answers the work of folding."""
_NUMBER = re.compile(r"[-+$€£]*\d[\d,./]*%?")
_WHOLE = re.compile(r"-?\d+(?:\.0)?")
_MOST_NUMBERED_CLASSES = 1000


@dataclass(frozen=True)
class Labels:
    """The answers of a task that picks one from a set."""

    names: list[str]
    codes: Ints
    """For each row, an index into `names`; or -1 if its answer is no label."""
    read: Callable[[str], str | None]


class Corpus:
    def __init__(self, rows: TrainingRows, seed: int) -> None:
        self.rows, self.seed = rows, seed

    def __len__(self) -> int:
        return len(self.rows)

    def sample(self, indices: Ints, size: int, purpose: str) -> list[int]:
        """In a seeded random order."""
        drawn: list[int] = generator(self.seed, purpose).permutation(indices)[:size].tolist()
        return drawn

    @cached_property
    def first_with_prompt(self) -> Ints:
        """For each row, the first in which the model is given the same. Case and a closing mark
        cannot change a label, but may change any other answer."""
        rows = self.rows
        same = _without_case if self.labels else _without_spacing

        def given(index: int, prompt: str) -> Hashable:
            earlier = self.rows.replies_of(index)[:-1] if index in rows.earlier else ()
            return same(prompt), rows.contexts[index], rows.beside.get(index), *earlier

        return firsts(given(index, prompt) for index, prompt in enumerate(rows.prompts))

    @cached_property
    def first_copy(self) -> Ints:
        """For each row, the first that says the same."""
        answers = map(_without_spacing, self.rows.answers)
        return firsts(zip(self.first_with_prompt.tolist(), answers, strict=True))

    @cached_property
    def distinct(self) -> Ints:
        return np.flatnonzero(self.first_copy == np.arange(len(self)))

    @cached_property
    def taught(self) -> list[str]:
        """What the model learns to write: the answers, or in a file of plain text, all of it."""
        rows = self.rows
        is_plain = len(rows.plain_texts) == len(rows) and not any(rows.answers)
        return rows.prompts if is_plain else rows.answers

    def with_copies(self, indices: Ints | Sequence[int]) -> Ints:
        return np.flatnonzero(np.isin(self.first_copy, self.first_copy[indices]))

    def replies(self, indices: Iterable[int]) -> Iterator[tuple[int, str]]:
        """Every reply in these rows, after its row's index."""
        return ((index, reply) for index in indices for reply in self.rows.replies_of(index))

    @cached_property
    def labels(self) -> Labels | None:
        """None unless most answers are short, and each is given to several prompts."""
        drawn = self.sample(np.arange(len(self)), _ROWS_FOR_LABELS, "labels")
        pairs = dict.fromkeys((self.rows.prompts[i], self.rows.replies_of(i)[-1]) for i in drawn)
        answers = [answer for _, answer in pairs if answer]
        read = label_reader(answers[:_ROWS_FOR_FORMS])
        counts = Counter(filter(None, map(read, answers)))
        common = {name: count for name, count in counts.items() if count >= _ROWS_A_LABEL}
        if len(common) < 2 or sum(common.values()) < MOST * len(answers) or _are_amounts(counts):
            return None
        numbers: dict[str | None, int] = {None: -1}
        found = (read(self.rows.replies_of(index)[-1]) for index in range(len(self)))
        codes = np.fromiter((numbers.setdefault(n, len(numbers) - 1) for n in found), np.intp)
        return Labels([name for name in numbers if name is not None], codes, read)

    @cached_property
    def labels_in_a_mix(self) -> Labels | None:
        """Where only some rows are labelled: the answers that many prompts have, word for word."""
        answers = self.rows.answers
        counts = Counter(answers[index] for index in self.distinct.tolist())
        names = [name for name, count in counts.items() if name and count >= _ROWS_IN_A_MIX]
        if len(names) < _LABELS_IN_A_MIX:
            return None
        numbers = {name: number for number, name in enumerate(names)}
        return Labels(names, np.array([numbers.get(name, -1) for name in answers], np.intp), str)

    def has_tools(self, index: int) -> bool:
        return self.rows.contexts[index].startswith("[{")

    def system_prompt(self, index: int) -> str:
        context = self.rows.contexts[index]
        return context.partition("\n")[2] if self.has_tools(index) else context

    def own_words(self, index: int) -> str:
        """A prompt without the instructions that most prompts start or end with."""
        prompt, (start, end) = self.rows.prompts[index], self._template
        return prompt.removeprefix(start).removesuffix(end).strip() or prompt

    @cached_property
    def _template(self) -> tuple[str, str]:
        drawn = self.sample(self.distinct, _ROWS_FOR_FORMS, "template")
        return template_of([self.rows.prompts[index] for index in drawn])


def said(reply: str) -> str:
    """Without thinking, or a spelled-out end token."""
    if "<" not in reply and "[" not in reply:
        return reply.strip()
    return as_reference(reply)


def label_reader(answers: Sequence[str]) -> Callable[[str], str | None]:
    """Gives None for what is too long to be a label. One may follow reasoning, under a mark."""
    extract = final_answer_in([said(answer) for answer in answers]) or str

    @cache
    def read(answer: str) -> str | None:
        text = extract(said(answer))
        is_short = len(text) <= _LONGEST_LABEL and len(words_of(text)) <= LABEL_WORDS
        return bare(text) if text and is_short else None

    return read


def _are_amounts(counts: Counter[str]) -> bool:
    """Results repeat too. Classes that are numbered leave few gaps."""
    numbers = [name for name in counts if _NUMBER.fullmatch(name)]
    if sum(counts[name] for name in numbers) < MOST * counts.total():
        return False
    if not all(map(_WHOLE.fullmatch, numbers)):
        return True
    whole = [float(name) for name in numbers]
    return max(whole) - min(whole) > min(2 * len(whole), _MOST_NUMBERED_CLASSES)


def _without_spacing(text: str) -> str:
    return " ".join(text.split())


def _without_case(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(" .?!") or text


def firsts(keys: Iterable[Hashable]) -> Ints:
    """For each key, the place of the first that equals it. Only hashes are held."""
    hashes: NDArray[Any] = np.fromiter(map(hash, keys), np.int64)
    _, first, codes = np.unique(hashes, return_index=True, return_inverse=True)
    places: Ints = first[codes]
    return places
