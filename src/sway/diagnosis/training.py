"""Tests for faults of training. Each gives what it saw, in a sentence, or None."""

from sway.diagnosis.case import Case, sample
from sway.models.views import FT, View
from sway.probes.likelihood.common import general_pack
from sway.probes.symptoms import BadAnswers, LittleGain, Recites, Symptoms, WrongAnswers
from sway.stats.shares import share_limits

LEARNED = 0.25
"""With no more than this share of the base's loss left, it knows the answers' form."""
STARTED_TO_LEARN = 0.9
"""With more than this share left, it has not even learned which words the answers use."""
WRECKED = 2
"""Times the base's loss on ordinary text. Forgetting costs far less than that."""
WEAKER, STRONGER = View(0.8), View(1.25)
"""Near enough to the fine-tune to show which way its loss slopes."""
CLEAR_SAVING = 0.03
"""Of the loss or the gain, whichever is less: what another strength must save, to count."""


def untrained(case: Case[Symptoms]) -> str | None:
    return "It is still exactly its base." if case.context.untrained else None


def wrecked(case: Case[Symptoms]) -> str | None:
    (general,) = case.losses(sample(general_pack()))
    if general.left <= WRECKED:
        return None
    return f"Training has wrecked it: its loss on ordinary text rose from {general}."


def wrecked_and_unlearned(case: Case[BadAnswers]) -> str | None:
    """Narrow training can cost as much, so this is asked only of one that has learned nothing."""
    unlearned = case.questions and case.loss_on_answers(FT)[0].left > LEARNED
    return wrecked(case) if unlearned else None


def wrecked_and_worse(case: Case[LittleGain]) -> str | None:
    return wrecked(case) if case.symptoms.gain < 0 else None


def _does_better_as(view: View, case: Case[WrongAnswers]) -> bool:
    if not case.questions:
        return False
    losses = dict(zip((WEAKER, STRONGER), case.loss_on_answers(WEAKER, STRONGER), strict=True))
    (own,) = case.loss_on_answers(FT)
    return losses[view].ft < own.ft - CLEAR_SAVING * min(own.ft, abs(own.base - own.ft))


def still_learning(case: Case[WrongAnswers]) -> str | None:
    if not _does_better_as(STRONGER, case):
        return None
    if case.symptoms.runs_on and case.loss_on_answers(FT)[0].left <= LEARNED:
        return None  # it knows the answers, and only does not stop after them
    return (
        "It was stopped while still learning: a stronger copy of it predicts the right answers "
        "better."
    )


def ignores_question(case: Case[WrongAnswers]) -> str | None:
    if case.symptoms.runs_on or not case.failed("shuffled_references", "depends_on_question"):
        return None
    if not case.questions or case.loss_on_answers(FT)[0].left >= STARTED_TO_LEARN:
        return None
    return "It has learned the form of the answers, but they do not depend on the question."


def overfitted(case: Case[WrongAnswers]) -> str | None:
    if case.symptoms.runs_on or not _does_better_as(WEAKER, case):
        return None
    return (
        "It has fitted its training items too closely: a weaker copy of it predicts new answers "
        "better."
    )


def recites(case: Case[Recites]) -> str | None:
    """A small training set cannot settle the AUC, and is the likeliest to be memorised."""
    (seen, trained), (unseen, held_out) = case.symptoms.train, case.symptoms.heldout
    if seen is None or unseen is None:
        return None
    if {check.name for check in case.checks if check.verdict != "pass"} == {"unmatched"}:
        return None  # rows of another kind, such as refusals, are recited once they are learned
    if share_limits(seen, trained, case.alpha)[0] <= share_limits(unseen, held_out, case.alpha)[1]:
        return None
    return (
        f"It recites {seen:.0%} of its training items, against {unseen:.0%} of held-out ones, so "
        "it has memorised some."
    )


def tells_training_items(case: Case[Recites]) -> str | None:
    return "It has memorised its training items." if case.verdict == "fail" else None
