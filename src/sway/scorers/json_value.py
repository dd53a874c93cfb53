"""Equal JSON values."""

import json
from collections.abc import Hashable, Sequence
from functools import lru_cache

from sway.errors import first_line, quoted
from sway.scorers.base import Sample
from sway.scorers.match import Match
from sway.scorers.reading import REMEMBERED
from sway.scorers.reading.form import unwrapped_json
from sway.scorers.reading.json_text import canonical, parse_json
from sway.suite.items.questions import Target


@lru_cache(maxsize=REMEMBERED)
def _value(text: str) -> Hashable:
    """Text that is not JSON equals only itself."""
    try:
        return canonical(parse_json(text))
    except ValueError:
        return text.strip()


class Json(Match):
    """Key order and spacing do not matter, 1 is 1.0, and true is not 1. Nothing is mended."""

    reads_all = expects_form = falls_back_on_text = True

    def score(self, output: str, target: Target) -> float:
        return float(_value(output) in map(_value, target.references))

    def unwrapped(self, output: str) -> Sequence[str]:
        return unwrapped_json(output)

    def fault(self, item: Sample) -> str | None:
        for reference in item.references:
            try:
                parse_json(reference)
            except ValueError as error:
                return (
                    f"the reference {quoted(reference)} is not JSON ({first_line(error)}). "
                    "Correct it, or use match: exact."
                )
        return None

    def read(self, text: str) -> str | None:
        try:
            parse_json(text)
        except ValueError:
            return None
        return json.dumps(json.loads(text, parse_float=_whole), sort_keys=True, ensure_ascii=False)


def _whole(digits: str) -> float:
    return int(value) if (value := float(digits)).is_integer() else value
