"""The final answer, compared as mathematics by math-verify."""

import re
from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version

from pydantic import Field

from sway.errors import quoted
from sway.scorers.base import Sample, Score, Scorer, ScorerOptions
from sway.scorers.reading.formula import final_formula
from sway.scorers.reading.words import bare, fold, occurrences
from sway.scorers.running.worker import OverLimit, Worker

_VARIABLE = re.compile(r"(?<![A-Za-z\\{])[A-Za-z](?![A-Za-z])")
_UNIT_OR_VARIABLE = re.compile(r"\d[a-z]$")
_OPERATOR = re.compile(r".[-+*/^({]")
_IN_WORDS = re.compile(r"\\text\w*\{([A-Za-z ]{2,})\}|([A-Za-z ]{3,})")


class Math(Scorer):
    class Options(ScorerOptions):
        timeout: float = Field(5, gt=0)
        """Seconds of processor time for one comparison."""

    cost = "program"
    reads_columns = False
    expects_form = True

    @cached_property
    def _worker(self) -> Worker:
        return Worker("sway.scorers.running.algebra")

    def identity(self) -> object:
        return version("math-verify"), version("sympy")

    def read(self, text: str) -> str | None:
        found = final_formula(text)
        return found and found.latex

    def score_batch(self, samples: Sequence[Sample]) -> list[Score]:
        return list(map(self._best, samples))

    def _best(self, sample: Sample) -> Score:
        score = Score.best(self._score(sample.answer, one) for one in sample.references)
        said, asked = _unspaced(score.answer), final_formula(sample.question.rstrip("? "))
        is_copied = asked and said == _unspaced(asked.latex) and _OPERATOR.search(said)
        if (
            score.value
            and is_copied
            and said not in map(_unspaced, map(self.read, sample.references))
        ):
            return Score(None, score.answer, "it only repeats the formula in the question")
        return score

    def _score(self, answer: str, reference: str) -> Score:
        wanted, said = self.read(reference) or bare(reference), final_formula(answer)
        if bare(answer) and bare(answer) == bare(wanted):
            return Score(1.0, wanted)
        if words := _IN_WORDS.fullmatch(wanted):
            return _as_words(words[1] or words[2], said.latex if said else answer)
        if said is None:
            return Score(0.0, None, "it gives no final answer")
        try:
            same = self._equal(wanted, said.latex)
            if same is False and any(self._equal(wanted, other) for other in said.others):
                return Score(None, said.latex, "it does not mark which formula is its answer")
        except OverLimit as limit:
            return Score(None, said.latex, f"comparing it {limit}")
        except ValueError:
            same = None
        if same is None:
            return Score(None, said.latex, "math-verify cannot read it, or its reference")
        reason = "" if same else f"it answers {quoted(said.latex)}, not {quoted(wanted)}"
        return Score(float(same), said.latex, reason)

    def _equal(self, wanted: str, said: str) -> bool | None:
        if _unspaced(wanted) == _unspaced(said):
            return True
        units = not _VARIABLE.search(wanted)  # or the m of 2m would be dropped as metres
        same: bool | None = self._worker.call(self.options.timeout, "equal", wanted, said, units)
        if same and units and _UNIT_OR_VARIABLE.search(said) and "=" not in said:
            return None
        return same


def _unspaced(latex: str | None) -> str:
    return "".join((latex or "").split())


def _as_words(wanted: str, said: str) -> Score:
    """Some problems are answered by a name, or by "even"."""
    words = _IN_WORDS.fullmatch(said.strip(" .*\n"))
    if words and bare(words[1] or words[2]) == bare(wanted):
        return Score(1.0, wanted)
    if any(occurrences(bare(wanted), fold(said))):
        return Score(None, None, "the reference is in words, and the answer says more")
    return Score(0.0, None, f"it does not answer {quoted(wanted)}")
