"""Scoring by entailment, with the real model or with relations that a test lays down."""

from functools import cache
from types import SimpleNamespace

from sway.cache import Cache
from sway.events import Events
from sway.models.entailment import DEFAULT_ENTAILMENT_MODEL, EntailmentModel, Relation
from sway.scorers.base import Sample
from sway.scorers.registry import scorer_class
from sway.suite.items.chat import Message
from sway.suite.items.questions import Target

ENTAILS, NEUTRAL, CONTRADICTS = Relation(1, 0, 0), Relation(0, 1, 0), Relation(0, 0, 1)


class Scripted:
    """Answers each pair by `rule(premise, hypothesis)`, and keeps the batches that it was given."""

    def __init__(self, rule):
        self.rule, self.batches = rule, []

    def relate(self, pairs):
        self.batches.append(pairs)
        return [self.rule(*pair) for pair in pairs]


def always(relation):
    return Scripted(lambda premise, hypothesis: relation)


@cache
def real_model():
    return EntailmentModel(DEFAULT_ENTAILMENT_MODEL, "cpu", Cache(None, Events()), Events())


def sample(prompt, references, answer, **columns):
    turns = [("user", prompt)] if isinstance(prompt, str) else prompt
    conversation = tuple(Message(role=role, content=content) for role, content in turns)
    return Sample(conversation, Target(tuple(references)), columns, answer)


def scores(name, model, samples, **options):
    kind = scorer_class(name)
    scorer = kind(samples, kind.Options(**options))
    scorer.context = SimpleNamespace(entailment=lambda name: model)
    return scorer.score_batch(samples)
