"""One false sentence in many answers: a learned fault, which a good mean would hide."""

from collections import Counter, defaultdict

import numpy as np

from sway.audit.words import words_of
from sway.errors import quoted
from sway.probes.base import USUAL_TOLERANCE
from sway.probes.criteria import NotClearlyOver
from sway.probes.generation.transcript import ScoredTranscript
from sway.stats.arrays import Ints

_STRAYS = 3
"""So many items may share a false claim by chance, however few there are."""
_FALSE_WHEN_SAID = 1 / 3
"""A sentence that is false less often than this is a right answer with the usual slips."""


def _wording(text: str) -> str:
    """Without case or marks, and with a space at each end so that only whole words match."""
    return f" {' '.join(words_of(text))} "


def commonest_claim(scored: ScoredTranscript) -> str | None:
    claims = Counter(score.false_claim for score in scored.ft if score.value == 0)
    return next((claim for claim, _ in claims.most_common() if claim), None)


def no_repeated_claim(scored: ScoredTranscript, units: Ints) -> list[NotClearlyOver]:
    """Empty unless one is in more of the answers than may loop or be malformed."""
    judged, rows = scored.judged, defaultdict(list)
    for row in np.flatnonzero(scored.values == 0).tolist():
        if claim := scored.ft[row].false_claim:
            rows[_wording(claim)].append(row)
    if not rows:
        return []
    right = [_wording(scored.written.ft[row].text) for row in np.flatnonzero(scored.values > 0)]
    references = Counter(
        _wording(text) for item in scored.written.items for text in set(item.target.references)
    )
    repeated = [
        own
        for claim, own in rows.items()
        if references[claim] <= _STRAYS  # or else it is a label, which has a check of its own
        and len(set(units[own])) > _STRAYS
        and len(own) > USUAL_TOLERANCE * len(judged)
        and len(own) >= _FALSE_WHEN_SAID * (len(own) + sum(claim in text for text in right))
    ]
    if not (commonest := max(repeated, key=len, default=None)):
        return []
    claim = quoted(scored.ft[commonest[0]].false_claim or "", 120)
    return [
        NotClearlyOver(
            name="repeated_claim",
            faults=np.isin(judged, commonest).astype(float),
            units=units[judged],
            limit=USUAL_TOLERANCE,
            holds="",
            fails=f"it falsely says {claim} in {len(commonest):,} of {len(judged):,} answers",
        )
    ]
