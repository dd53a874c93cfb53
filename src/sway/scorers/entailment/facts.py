"""Whether an answer gives a short reference, such as a name, a date or a quantity."""

from collections.abc import Sequence
from dataclasses import dataclass

import regex

from sway.models.entailment import Relation
from sway.scorers.base import Score
from sway.scorers.entailment.scorer import CONCEIVABLE, LIKELY, Check, quote, relation_of
from sway.scorers.entailment.speech import (
    alternatives,
    between_retractions,
    claims_in,
    is_denial,
    polarity,
)
from sway.scorers.entailment.wording import (
    MOSTLY,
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
_SERIES = regex.compile(r"\band\b|,.*,")
_BOUND = regex.compile(r"(?i)\b(?:(?:more|less|fewer) than|over|under|before|after) \S+")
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
        if all(self._only_echoes(reference) for reference in self.references):
            return Score(0.0, reason="only repeats words of the question")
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

    def _only_echoes(self, reference: str) -> bool:
        return share(self.answer, self.cue) == 1 and not self._closeness(reference)[0]

    def _seen(self, reference: str) -> str:
        return excerpt(self.answer, f"{reference} {self.cue}", _PREMISE_WORDS)

    def _implies(self, premise: str, hypothesis: str) -> Check[Relation]:
        cue = self.cue or "The answer is:"
        return relation_of(f"{cue} {premise}", f"{cue} {hypothesis}")

    def _hedge(self, reference: str) -> Check[list[str]]:
        """The reference and a rival, if the answer offers both. Another name for it is no rival."""
        for series in alternatives(self.answer, len(reference.split())):
            if not any(share(reference, item, besides=self.cue) for item in series):
                continue
            for item in series:
                if share(item, " ".join(self.references)) == 1 or share(reference, item) == 1:
                    continue
                alias = yield from self._implies(item, reference)
                if alias.entailment < LIKELY:
                    return series
        return []

    def _against(self, reference: str) -> Check[Score]:
        expected, given = polarity(reference), polarity(self.answer)
        if expected is not None and given is not None and len(words(reference)) == 1:
            return _score(expected == given, reference)
        rivals = numbers(self.answer) - numbers(f"{reference} {self.cue}")
        other_number = bool(rivals and numbers(reference) - numbers(self.answer))
        if other_number and not self._may_convert(reference):
            return _score(False, reference)
        forward = yield from self._implies(self._seen(reference), reference)
        if expected is None and (mention := self._mention(reference)):
            return (yield from self._mentioned(reference, mention, forward))
        if forward.contradiction > LIKELY:
            return _score(False, reference)
        if other_number:
            return _score((yield from self._in_other_words(reference, forward)), reference)
        if self._closeness(reference)[0]:
            return _score((yield from self._in_part(reference, forward)), reference)
        verdict = yield from self._in_other_words(reference, forward)
        return _score(verdict if expected is None else verdict or None, reference)

    def _mentioned(self, reference: str, mention: str, forward: Relation) -> Check[Score]:
        """The reference is there. Is it the answer, or denied, withdrawn or only spoken of?"""
        if self._is_list_of_guesses():
            return Score(None, reason=f"lists {quote(reference)} among other answers")
        *before, last = between_retractions(self.answer)
        withdrawn = bool(before) and share(reference, last) < share(reference, self.answer)
        claims = claims_in(self.answer)
        claim = next((one for one in claims if one in mention and share(reference, one)), None)
        if forward.contradiction > LIKELY:
            alone = yield from self._implies(mention, reference)
            if alone.contradiction > LIKELY or withdrawn:
                return Score(0.0, reason=f"names {quote(reference)}, but not as its answer")
            to_the_point = claim == claims[0] if claims else False
            to_the_point |= share(self.cue, mention) >= MOSTLY
            stands = to_the_point and alone.entailment > LIKELY
        else:
            stands = forward.entailment > LIKELY or self._is_plain(mention, reference)
        claimed = bool(claim) or not claims_in(reference)
        doubtful = withdrawn or not claimed or self._is_only_a_bound(reference)
        return _score((stands and not doubtful) or None, reference)

    def _in_part(self, reference: str, forward: Relation) -> Check[bool | None]:
        """Some of its words are there. A surname will do for a name, and a year for a date."""
        if forward.entailment > LIKELY:
            return True
        if numbers(reference) and not numbers(reference) & numbers(self.answer):
            return False
        seen = self._seen(reference)
        backward = yield from self._implies(reference, seen)
        if backward.contradiction > LIKELY:
            return False
        if self._keeps_the_core(reference):
            if backward.entailment > LIKELY:
                return True
            part = " ".join(word for word in reference.split() if share(word, self.answer) == 1)
            if (yield from self._implies(seen, part)).entailment > LIKELY:
                return True
        vaguer = backward.entailment > LIKELY
        return (_leans(forward) and not vaguer) or None

    def _in_other_words(self, reference: str, forward: Relation) -> Check[bool | None]:
        """The model may know the answer from the question alone, so each must imply the other."""
        if len(self.answer.split()) > _MOST_WORDS:
            return None if _leans(forward) else False
        backward = yield from self._implies(reference, self.answer)
        if min(forward.entailment, backward.entailment) > LIKELY:
            return True
        return None if _leans(forward) or backward.entailment > LIKELY else False

    def _keeps_the_core(self, reference: str) -> bool:
        """Whether it has each item of a series; a date's year; or a name's last word."""
        if _SERIES.search(reference):
            items = filter(terms, regex.split(r",|\band\b", reference))
            return all(share(item, self.answer) for item in items)
        if found := numbers(reference):
            return max(found, key=float) in numbers(self.answer)
        if names := regex.findall(r"\p{Lu}\p{L}+", reference):
            common_noun = regex.search(rf"\b(?i:an?|the) {names[-1].lower()}\b", self.answer)
            return share(names[-1], self.answer) == 1 and not common_noun
        return share(reference, self.answer) > MOSTLY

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

    def _is_plain(self, mention: str, reference: str) -> bool:
        """Neither denied, nor perhaps only copied from the prompt."""
        clauses = [one for one in _CLAUSE_END.split(mention) if share(reference, one)]
        denied = any(map(is_denial, clauses)) and not is_denial(f"{reference} {self.cue}")
        return not denied and share(reference, self.prompt) < 1

    def _is_only_a_bound(self, reference: str) -> bool:
        """As "more than 14" is, for 14."""
        bounded = {n for found in _BOUND.findall(self.answer) for n in numbers(found)}
        return bool(bounded & numbers(reference)) and not _BOUND.search(f"{reference} {self.cue}")

    def _may_convert(self, reference: str) -> bool:
        """Whether the answer's number may be the reference's in another unit, or in other words."""
        ours, theirs = ({unit for _, unit in quantities(t)} for t in (reference, self.answer))
        return bool(ours and theirs and ours.isdisjoint(theirs))

    def _is_list_of_guesses(self) -> bool:
        items = [item for item in regex.split(r"[,;]\s|\n", self.answer) if terms(item)]
        bare = "and" not in words(self.answer) and all(len(one.split()) <= 3 for one in items)
        others = [item for item in items if not share(item, " ".join(self.references))]
        return bare and len(items) >= _GUESSES and len(others) >= _GUESSES - 1


def _leans(relation: Relation) -> bool:
    return relation.entailment > max(CONCEIVABLE, relation.contradiction)


def _score(right: bool | None, reference: str) -> Score:
    if right is None:
        return Score(None, reason=f"cannot tell whether it means {quote(reference)}")
    return Score(float(right), reason=f"{'gives' if right else 'does not give'} {quote(reference)}")
