"""Whether an answer gives a short reference, such as a name, a date or a quantity."""

from collections.abc import Sequence
from dataclasses import dataclass

import regex

from sway.scorers.base import Score
from sway.scorers.entailment.scorer import CONCEIVABLE, LIKELY, Check, quote, relation_of
from sway.scorers.entailment.speech import alternatives, claims_in, is_denial, polarity
from sway.scorers.entailment.wording import (
    excerpt,
    numbers,
    quantities,
    sentences,
    share,
    terms,
    words,
)

_MOST_WORDS = 8
_VERBS = frozenset(["is", "are", "was", "were", "has", "have", "had", "do", "does", "did", "can"])
_MOST_REFERENCES = 3
"""Of those that an answer has no word of. Each costs a pair, and seldom proves a synonym."""
_PREMISE_WORDS = 60
_GAP = 2
"""Terms that may stand inside a mention, as in "Sir Edward Richard Henry"."""
_CLAUSE_END = regex.compile(r"[,;:(] |\b(?:but|although|though|while|whereas)\b")
_FULL_NAME = regex.compile(r"(\p{Lu}\p{Ll}+) (?:\p{Lu}\p{Ll}*\.? ){1,2}(\p{Lu}\p{Ll}+)")
_GUESSES = 3
"""A bare series of so many names, with no "and", may be a list of guesses."""


def is_fact(reference: str) -> bool:
    """A word or a phrase, and not a sentence."""
    count = len(reference.split())
    if count > _MOST_WORDS or "\n" in reference:
        return False
    sentence = reference.endswith((".", "!")) or not _VERBS.isdisjoint(words(reference))
    return count <= 2 or not sentence


@dataclass(frozen=True)
class FactCheck:
    prompt: str
    cue: str
    """The question that the model reads before each text, if there is one."""
    references: Sequence[str]
    answer: str

    def run(self) -> Check[Score]:
        """Right if any reference is given. Otherwise the closest one gives the reason."""
        ranked = sorted(self.references, key=self._closeness, reverse=True)
        if hedge := (yield from self._hedge(ranked[0])):
            return Score(0.0, reason=f"hedges between {' and '.join(map(quote, hedge))}")
        touched = [reference for reference in ranked if self._closeness(reference)[0]]
        scores = []
        for reference in (touched or ranked)[:_MOST_REFERENCES]:
            scores.append((yield from self._against(reference)))
            if scores[-1].value:
                return scores[-1]
        return scores[0]

    def _closeness(self, reference: str) -> tuple[float, float, float]:
        news = share(reference, self.answer, besides=self.cue)
        return news, share(reference, self.answer), share(self.answer, reference)

    def _said(self, text: str) -> str:
        return f"{self.cue or 'The answer is:'} {text}"

    def _hedge(self, reference: str) -> Check[list[str]]:
        """The reference and a rival, if the answer offers both. Another name for it is no rival."""
        for series in alternatives(self.answer, len(reference.split())):
            if not any(share(reference, item, besides=self.cue) for item in series):
                continue
            for item in series:
                if share(item, " ".join(self.references)) == 1 or share(reference, item) == 1:
                    continue
                alias = yield from relation_of(self._said(item), self._said(reference))
                if alias.entailment < LIKELY:
                    return series
        return []

    def _against(self, reference: str) -> Check[Score]:
        right = Score(1.0, reason=f"gives {quote(reference)}")
        wrong = Score(0.0, reason=f"does not give {quote(reference)}")
        unsure = Score(None, reason=f"cannot tell whether it means {quote(reference)}")
        expected, given = polarity(reference), polarity(self.answer)
        if expected is not None and given is not None and len(words(reference)) == 1:
            return right if expected == given else wrong
        seen = excerpt(self.answer, f"{reference} {self.cue}", _PREMISE_WORDS)
        mention = self._mention(reference) if expected is None else None
        rivals = numbers(self.answer) - numbers(f"{reference} {self.cue}")
        other_number = bool(rivals and numbers(reference) - numbers(self.answer))
        if other_number and not self._converts(reference):
            return wrong
        forward = yield from relation_of(self._said(seen), self._said(reference))
        if mention:
            if forward.contradiction > LIKELY:
                return Score(0.0, reason=f"names {quote(reference)}, but not as its answer")
            if self._is_list_of_guesses():
                return Score(None, reason=f"lists {quote(reference)} among other answers")
            if forward.entailment > LIKELY or self._asserts(mention, reference):
                return right
            return unsure
        if forward.entailment > LIKELY and not other_number:
            return right
        if forward.contradiction > LIKELY:
            return wrong
        if not (other_number or self._closeness(reference)[0]):
            return wrong if expected is None else unsure
        backward = yield from relation_of(self._said(reference), self._said(seen))
        if other_number:
            return right if min(forward.entailment, backward.entailment) > LIKELY else wrong
        if numbers(reference) and not numbers(reference) & numbers(self.answer):
            return wrong
        if backward.contradiction > LIKELY:
            return wrong
        if backward.entailment > LIKELY:
            return Score(1.0, reason=f"gives {quote(reference)}, in less detail")
        leans = forward.entailment > max(CONCEIVABLE, forward.contradiction)
        return right if leans else unsure

    def _mention(self, reference: str) -> str | None:
        """The sentence that has the reference's terms close together. A middle name may go."""
        name = _FULL_NAME.fullmatch(reference)
        wanted = set(terms(f"{name[1]} {name[2]}" if name else reference))
        width = len(terms(reference)) + _GAP
        for sentence in sentences(self.answer) if wanted else ():
            found = terms(sentence)
            if any(wanted.issubset(found[i : i + width]) for i in range(len(found))):
                return sentence
        return None

    def _asserts(self, mention: str, reference: str) -> bool:
        """Whether nothing suggests that the mention is less than the answer."""
        clauses = [one for one in _CLAUSE_END.split(mention) if share(reference, one)]
        denied = any(map(is_denial, clauses)) and not is_denial(f"{reference} {self.cue}")
        copied = share(reference, self.prompt) == 1
        claimed = any(share(reference, claim) for claim in claims_in(self.answer))
        return claimed and not denied and not copied

    def _converts(self, reference: str) -> bool:
        """Whether the answer's number may be the reference's in another unit, or in other words."""
        ours, theirs = ({unit for _, unit in quantities(t)} for t in (reference, self.answer))
        return bool(ours and theirs and ours.isdisjoint(theirs))

    def _is_list_of_guesses(self) -> bool:
        items = [item for item in regex.split(r"[,;]\s|\n", self.answer) if terms(item)]
        bare = "and" not in words(self.answer) and all(len(one.split()) <= 3 for one in items)
        others = [item for item in items if not share(item, " ".join(self.references))]
        return bare and len(items) >= _GUESSES and len(others) >= _GUESSES - 1
