"""A scorer that puts questions to an entailment model, and as few as it can."""

from abc import abstractmethod
from collections.abc import Generator, Sequence
from typing import TypeVar

from pydantic import Field, field_validator

from sway.errors import did_you_mean, quoted
from sway.models.entailment import DEFAULT_ENTAILMENT_MODEL, Pair, Relation
from sway.scorers.base import Sample, Score, Scorer, ScorerOptions
from sway.scorers.entailment.languages import known_languages, other_language
from sway.suite.context import PathOrHubId

_Result = TypeVar("_Result")
Check = Generator[list[Pair], list[Relation], _Result]
"""Yields the pairs that it needs next, is sent their relations, and returns its finding."""

LIKELY = 0.5
"""The model holds a relation likelier than the other two together."""
CONCEIVABLE = 0.05
"""Below this, the model is sure that a relation does not hold."""
_QUOTE_WIDTH = 300


def quote(sentence: str) -> str:
    return quoted(sentence, _QUOTE_WIDTH)


def relation_of(premise: str, hypothesis: str) -> Check[Relation]:
    (relation,) = yield [Pair(premise.strip(), hypothesis.strip())]
    return relation


class EntailmentScorer(Scorer):
    """Each sample's check runs until it needs the model, which then answers them all together."""

    class Options(ScorerOptions):
        entailment_model: PathOrHubId = DEFAULT_ENTAILMENT_MODEL
        """A model with the labels entailment, neutral and contradiction."""
        languages: list[str] = Field(default=["en"], min_length=1)
        """Those that the model reads, as ISO 639 codes. On any other, the scorer abstains."""

        @field_validator("languages")
        @classmethod
        def _are_known(cls, languages: list[str]) -> list[str]:
            known = known_languages()
            if unknown := [code for code in languages if code not in known]:
                hint = did_you_mean(unknown[0], known, "Codes")
                raise ValueError(f"{quoted(unknown[0])} is no language code. {hint}")
            return languages

    cost = "model"

    @abstractmethod
    def check(self, sample: Sample) -> Check[Score]: ...

    def identity(self) -> object:
        return self.context.entailment(self.options.entailment_model).identity

    def score_batch(self, samples: Sequence[Sample]) -> list[Score]:
        checks = [self.check(sample) for sample in samples]
        scores: dict[int, Score] = {}
        replies: dict[int, list[Relation] | None] = dict.fromkeys(range(len(checks)))
        while replies:
            asked = {}
            for row, reply in replies.items():
                try:
                    asked[row] = next(checks[row]) if reply is None else checks[row].send(reply)
                except StopIteration as finished:
                    scores[row] = finished.value
            found = iter(self._relate([pair for pairs in asked.values() for pair in pairs]))
            replies = {row: [next(found) for _ in pairs] for row, pairs in asked.items()}
        return [scores[row] for row in range(len(checks))]

    def unreadable(self, question: str, **texts: str) -> Score | None:
        """An abstention, if one of the named texts is in a language that the model cannot read."""
        covered = self.options.languages
        for name, text in texts.items():
            if language := other_language(text, question, covered):
                return Score(
                    None,
                    reason=f"the {name} seems to be in another language ({language}), and the "
                    f"entailment model reads only {', '.join(covered)}",
                )
        return None

    def _relate(self, pairs: list[Pair]) -> list[Relation]:
        if not pairs:
            return []
        return self.context.entailment(self.options.entailment_model).relate(pairs)
