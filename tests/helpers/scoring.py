"""Scorers, asked directly."""

from sway.scorers.base import Sample
from sway.scorers.registry import scorer_class
from sway.suite.items.chat import Message
from sway.suite.items.questions import Target


def sample(answer="", *references, question="?", target=None, **columns):
    asked = (Message(role="user", content=question),)
    return Sample(asked, target or Target(references), columns, answer)


def scorer(name, *targets, **options):
    kind = scorer_class(name)
    return kind([sample(target=target) for target in targets], kind.Options(**options))


def scored(name, answer, target, **options):
    """One answer's `Score`, from a scorer that has seen only this item."""
    return scorer(name, target, **options).score_batch([sample(answer, target=target)])[0]
