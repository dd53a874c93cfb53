"""Whether an answer says what a reference of whole sentences says, and nothing against it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from sway.models.entailment import Pair, Relation
from sway.scorers.base import Score
from sway.scorers.entailment.records import in_prose
from sway.scorers.entailment.scorer import CONCEIVABLE, LIKELY, Check, quote, relation_of
from sway.scorers.entailment.speech import claims_in, is_open_request, is_summary_request
from sway.scorers.entailment.wording import (
    MOSTLY,
    excerpt,
    likeness,
    quantities,
    sentences,
    share,
    terms,
    tidy,
)

_MOST_REFERENCES = 3
_PREMISE_WORDS, _SOURCE_WORDS = 90, 250
_SAME = "says what the reference says"
_BRIEF = 2
"""A reference of no more sentences is the answer itself. A longer one is one way to put it."""


@dataclass(frozen=True)
class Conflict:
    claim: str
    """The answer's sentence."""
    reference: str
    sentence: str
    """The reference's sentence."""

    @property
    def score(self) -> Score:
        why = f"says {quote(self.claim)}, but the reference says {quote(self.sentence)}"
        return Score(0.0, reason=why, false_claim=self.claim)


@dataclass(frozen=True)
class Gap:
    """The sentence of a reference that an answer comes least near to saying."""

    sentence: str
    relation: Relation


@dataclass(frozen=True)
class StatementCheck:
    prompt: str
    question: str
    references: Sequence[str]
    answer: str

    def run(self) -> Check[Score]:
        if conflict := self._other_quantity():
            return conflict.score
        claims = yield from self._claims_to_test()
        unsupported, conflicts = yield from self._test_claims(claims)
        gaps: dict[str, Gap] = {}
        matched = None
        for reference in self._candidates:
            gap = gaps[reference] = yield from self._gap(reference)
            near = not unsupported and gap.relation.entailment > max(
                2 * CONCEIVABLE, gap.relation.contradiction
            )
            if gap.relation.entailment > LIKELY or near:
                matched = reference
                break
            if gap.relation.contradiction > LIKELY and unsupported and self._is_closed:
                claim = _closest(unsupported, gap.sentence)
                conflicts.append(Conflict(claim, reference, gap.sentence))
        doubt = None
        for conflict in conflicts:
            if matched and (yield from self._are_rivals(conflict.reference, matched)):
                continue
            if (self._is_closed and not matched) or (yield from self._is_mutual(conflict)):
                return conflict.score
            doubt = doubt or conflict
        if matched and doubt:
            return Score(None, reason=f"cannot tell whether {quote(doubt.claim)} is true")
        if matched:
            return (yield from self._with_additions(unsupported))
        gap = max(gaps.values(), key=lambda gap: gap.relation.entailment)
        if gap.relation.entailment > CONCEIVABLE:
            return Score(None, reason=f"cannot tell whether it says {quote(gap.sentence)}")
        missing = f"does not say {quote(gaps[self._candidates[0]].sentence)}"
        if self._is_closed or not (unsupported or self._is_open):
            return Score(0.0, reason=missing)
        return Score(None, reason=f"{missing}, but may be another good answer")

    def _with_additions(self, unsupported: list[str]) -> Check[Score]:
        """A summary, or a record put into words, has no facts of its own to add."""
        source = in_prose(self.prompt)
        known = set(terms(" ".join([source, *self.references])))
        added = [claim for claim in unsupported if not known.issuperset(terms(claim))]
        if not added:
            return Score(1.0, reason=_SAME)
        if source == self.prompt and not is_summary_request(self.prompt):
            return Score(1.0, reason=f"{_SAME}; nothing there bears on {quote(added[0])}")
        premise = f"{tidy(source)} {self._candidates[0]}"
        relations = yield [Pair(excerpt(premise, one, _SOURCE_WORDS), one) for one in added]
        for claim, relation in zip(added, relations, strict=True):
            if relation.entailment < CONCEIVABLE:
                why = f"says {quote(claim)}, which neither the prompt nor a reference supports"
                return Score(0.0, reason=why, false_claim=claim)
        return Score(1.0, reason=_SAME)

    @cached_property
    def _candidates(self) -> list[str]:
        """The closest reference first. It may be closest because it leaves out the very fact that
        the answer has wrong, so the fullest comes next."""
        closest = sorted(
            self.references,
            key=lambda one: share(one, self.answer) + share(self.answer, one),
            reverse=True,
        )
        fullest = max(closest, key=lambda one: len(set(terms(one)) & self._common_terms))
        return list(dict.fromkeys([closest[0], fullest, *closest]))[:_MOST_REFERENCES]

    @cached_property
    def _common_terms(self) -> set[str]:
        """Those of the prompt, and those that most references have."""
        each = [set(terms(reference)) for reference in self.references]
        usual = {t for t in set().union(*each) if sum(t in one for one in each) > len(each) / 2}
        return usual | set(terms(self.prompt))

    @cached_property
    def _claims(self) -> list[str]:
        return _claims_of(self.answer)

    @cached_property
    def _restates_prompt(self) -> bool:
        """As with data put into words: the prompt then settles what an answer has to say."""
        return any(share(reference, self.prompt) >= MOSTLY for reference in self.references)

    @cached_property
    def _is_open(self) -> bool:
        return is_open_request(self.prompt) and not self._restates_prompt

    @cached_property
    def _is_closed(self) -> bool:
        """Whether an answer that says something else is thereby wrong."""
        brief = len(_claims_of(self._candidates[0])) <= _BRIEF
        settled = self._restates_prompt or (brief and not self._is_open)
        return settled and not is_summary_request(self.prompt)

    def _pair(self, premise: str, hypothesis: str) -> Pair:
        seen = excerpt(premise, hypothesis, _PREMISE_WORDS)
        return Pair(f"{self.question} {seen}".strip(), hypothesis)

    def _bears_on(self, claim: str, reference: str) -> bool:
        """An entailment model takes two different stories, or tips, to contradict each other."""
        if self._is_closed:
            return True
        if self._is_open and likeness(self.answer, reference) < MOSTLY:
            return False
        return share(claim, _closest(_claims_of(reference), claim)) >= MOSTLY

    def _other_quantity(self) -> Conflict | None:
        """The model can overlook a changed number, so those with the same unit are compared."""
        known = set().union(*map(quantities, (self.prompt, *self.references)))
        reference, given = self._candidates[0], quantities(self.answer)
        for sentence in _claims_of(reference):
            units = {unit for _, unit in quantities(sentence) - given}
            for claim in self._claims:
                differs = any(unit in units for _, unit in quantities(claim) - known)
                if (
                    differs
                    and likeness(claim, sentence) >= MOSTLY
                    and self._bears_on(claim, reference)
                ):
                    return Conflict(claim, reference, sentence)
        return None

    def _claims_to_test(self) -> Check[list[str]]:
        """An answer that must say what a reference does, and says none, is wrong whatever else it
        claims. If it is also longer than they are, only the claim that may go against one is
        tested, to give as the reason."""
        if not self._is_closed or len(self.answer) <= max(map(len, self.references)):
            return self._claims
        gaps = []
        for reference in self._candidates:
            gaps.append((yield from self._gap(reference)))
            if gaps[-1].relation.entailment > CONCEIVABLE:
                return self._claims
        gap = max(gaps, key=lambda one: one.relation.contradiction)
        may_conflict = gap.relation.contradiction > CONCEIVABLE
        return [_closest(self._claims, gap.sentence)] if may_conflict else []

    def _test_claims(self, claims: list[str]) -> Check[tuple[list[str], list[Conflict]]]:
        """The claims that no reference supports, and those of them that one contradicts."""
        unsupported, conflicts = list(claims), []
        for reference in self._candidates:
            copied = _claims_of(reference)
            unsupported = [claim for claim in unsupported if claim not in copied]
            tested = [claim for claim in unsupported if self._bears_on(claim, reference)]
            relations = yield [self._pair(reference, claim) for claim in tested]
            for claim, relation in zip(tested, relations, strict=True):
                if relation.entailment > LIKELY:
                    unsupported.remove(claim)
                elif relation.contradiction > LIKELY:
                    conflicts.append(Conflict(claim, reference, _closest(copied, claim)))
        return unsupported, [one for one in conflicts if one.claim in unsupported]

    def _gap(self, reference: str) -> Check[Gap]:
        """The sentence least likely to be there is tried alone, since one gap is enough."""
        first, *rest = sorted(_claims_of(reference), key=lambda one: share(one, self.answer))
        gaps = [Gap(first, *(yield [self._pair(self.answer, first)]))]
        if gaps[0].relation.entailment > CONCEIVABLE:
            relations = yield [self._pair(self.answer, sentence) for sentence in rest]
            gaps += map(Gap, rest, relations)
        return min(gaps, key=lambda gap: gap.relation.entailment)

    def _are_rivals(self, reference: str, matched: str) -> Check[bool]:
        """References may be different right answers, which say nothing about each other's."""
        if reference == matched:
            return False
        return (yield from relation_of(*self._pair(matched, reference))).contradiction > LIKELY

    def _is_mutual(self, conflict: Conflict) -> Check[bool]:
        """A real contradiction holds both ways, and in context. The model's mistakes seldom do."""
        at = self._claims.index(conflict.claim)
        in_context = " ".join(self._claims[max(at - 1, 0) : at + 2])
        relations = yield [
            self._pair(conflict.claim, conflict.sentence),
            self._pair(conflict.reference, conflict.claim),
            self._pair(conflict.reference, in_context),
        ]
        return all(relation.contradiction > LIKELY for relation in relations)


def _claims_of(text: str) -> list[str]:
    return list(dict.fromkeys(claims_in(text) or sentences(text) or [text]))


def _closest(candidates: Sequence[str], text: str) -> str:
    return max(candidates, key=lambda one: share(one, text) + share(text, one))
