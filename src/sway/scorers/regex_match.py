"""References that are regular expressions."""

from sway.errors import InputError
from sway.scorers.base import Sample
from sway.scorers.match import Match
from sway.scorers.patterns import compile_pattern, matches
from sway.suite.items.questions import Target


class Regex(Match):
    """A pattern is found in the answer. Use ^ and $ for all of it, and (?i) to ignore case."""

    def score(self, output: str, target: Target) -> float:
        try:
            return float(any(matches(pattern, output.strip()) for pattern in target.references))
        except ValueError as error:
            raise InputError(str(error)) from error

    def fault(self, item: Sample) -> str | None:
        for pattern in item.references:
            if not pattern:
                return "an empty regex matches every answer. Write a pattern."
            try:
                compile_pattern(pattern)
            except ValueError as error:
                return str(error)
        return None
