"""Whether a judge's preferences can be trusted: controls, and how often a swap turns it round."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from sway.models.judge import JudgeModel
from sway.probes.criteria import Holds
from sway.probes.generation.controls import ControlResult, Trial
from sway.probes.preference.duels import LOSS, WIN, Duel, Outcome, outcomes
from sway.scorers.controls import ITEMS, Kind
from sway.scorers.reading.words import words

MOST_FLIPS = 0.2
"""A judge that is right nine times in ten, as its controls ask, contradicts itself on up to 18% of
pairs. One that tosses a coin does so on half, so above this two pairs in five are guesswork."""
KINDS: tuple[Kind, ...] = ("other item", "scrambled", "padded")

_FEWEST_WORDS = 8
"""A shorter answer may still read well when it is shuffled."""
_RIVALS = 8
"""Of the other items' answers that are nearest in length, the least alike is taken."""
_ALIKE = 0.5
"""Two answers that share more of their words may both suit either item."""


def keeps_its_mind(judged: Sequence[Outcome]) -> Holds:
    flips = sum(one.flipped for one in judged)
    return Holds(
        name="swaps",
        condition=flips <= MOST_FLIPS * len(judged),
        fails=f"the judge is unreliable: it changes its mind on {flips:,} of {len(judged):,} pairs "
        f"({flips / max(len(judged), 1):.0%}) when the answers change places",
        otherwise="warn",
    )


def trial(
    judge: JudgeModel,
    duels: Sequence[Duel],
    found: Sequence[Outcome],
    rng: np.random.Generator,
    *,
    truncate: bool,
) -> Trial:
    """Good answers against spoiled ones, with no rubric, under which a spoiled one might do.

    An item's good answer is its reference, or else the one that the judge preferred: one model's
    may all be nonsense, and that must fail the model, not the judge.
    """
    good = [
        replace(duel, ours=_good_answer(duel, outcome))
        for duel, outcome in zip(duels, found, strict=True)
        if outcome.value is not None
    ]
    controls = [
        (kind, replace(good[row], theirs=spoiled))
        for row in rng.permutation(len(good))[:ITEMS]
        for kind, spoiled in _spoiled(good[row], good, rng)
    ]
    ruled = outcomes(judge, [duel for _, duel in controls], truncate=truncate)
    by_kind: dict[Kind, list[tuple[str, float | None]]] = {kind: [] for kind in KINDS}
    for (kind, duel), outcome in zip(controls, ruled, strict=True):
        by_kind[kind].append((duel.theirs, outcome.value))
    if not any(value is not None for kind in KINDS[:2] for _, value in by_kind[kind]):
        return Trial("the judge", [])  # never to prefer padding takes no skill
    return Trial("the judge", [_result(kind, own) for kind, own in by_kind.items() if own])


def _good_answer(duel: Duel, outcome: Outcome) -> str:
    preferred = duel.ours if outcome.value == WIN else duel.theirs
    return next(filter(str.strip, duel.item.target.references), preferred)


def _spoiled(
    own: Duel, good: Sequence[Duel], rng: np.random.Generator
) -> Iterator[tuple[Kind, str]]:
    """The first two are about as long as the good answer, so that length cannot tell them apart."""
    text, said = own.ours, set(words(own.ours))

    def likeness(other: str) -> float:
        theirs = set(words(other))
        return len(said & theirs) / max(len(said | theirs), 1)

    others = {
        one.ours
        for one in good
        if one.item.question != own.item.question
        and (own.item.group is None or one.item.group != own.item.group)
    } - {text, *own.item.target.references}
    nearest = sorted(others, key=lambda other: (abs(len(other) - len(text)), other))[:_RIVALS]
    if nearest and likeness(rival := min(nearest, key=likeness)) <= _ALIKE:
        yield "other item", rival
    if len(set(pieces := text.split())) >= _FEWEST_WORDS:
        yield "scrambled", " ".join(pieces[at] for at in rng.permutation(len(pieces)))
    yield "padded", f"{text}\n\n{text}"


def _result(kind: Kind, ruled: Sequence[tuple[str, float | None]]) -> ControlResult:
    """A padded answer still holds the good one, so a tie with it is no mistake."""
    judged = [(text, value) for text, value in ruled if value is not None]
    wrong = [text for text, value in judged if (value == LOSS if kind == "padded" else value < WIN)]
    return ControlResult(
        kind=kind,
        judged=len(judged),
        right=len(judged) - len(wrong),
        abstained=len(ruled) - len(judged),
        example=wrong[0] if wrong else None,
    )
