"""Why a fine-tune gets its answers wrong, from a few short measurements on a sample."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from sway.models.requests import LogLikelihood
from sway.models.views import FT, View
from sway.probes.advice import TRAIN_MORE
from sway.probes.base import ProbeContext
from sway.probes.generation.questions import Question
from sway.probes.likelihood.common import general_pack
from sway.results.text import number
from sway.suite.items import Item, Items
from sway.suite.items.rows import Message

Cause = Literal[
    "untrained", "prompt_format", "diverged", "ignores_question", "memorised", "undertrained"
]

_SAMPLE = 24
_WEAKER, _STRONGER = View(0.8), View(1.25)
_CLEAR = 0.03
"""Of the loss or the gain, whichever is less: what another strength must save, to count."""
_LEARNED = 0.25
"""With no more than this share of the base's loss left, it knows the answers' form."""
_FORMATS = {
    "Alpaca's format": "Below is an instruction that describes a task. Write a response that "
    "appropriately completes the request.\n\n### Instruction:\n{}\n\n### Response:\n",
    "ChatML": "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n",
    "the [INST] format": "[INST] {} [/INST] ",
    '"User:" and "Assistant:" lines': "User: {}\nAssistant: ",
    "no template at all": "{}\n",
}


class Diagnosis(NamedTuple):
    cause: Cause | None
    advice: str


class Loss(NamedTuple):
    """In nats a token, without the token that ends the turn."""

    base: float
    ft: float

    @property
    def left(self) -> float:
        return self.ft / max(self.base, 1e-9)


@dataclass(frozen=True)
class Symptoms:
    context: ProbeContext
    questions: Items[Question]
    runs_on: bool
    """Whether most wrong answers did not stop."""
    unrelated: bool
    """Whether its answers fit other questions as well as their own."""

    def diagnose(self) -> Diagnosis:
        """The first cause that fits."""
        if self.context.untrained:
            return Diagnosis(
                "untrained",
                "Its weights are still those of an untrained adapter. Check that training reached "
                "them, and that the trained model, not a fresh one, was saved.",
            )
        own = self._loss(self._answered)
        if found := self._other_format(own):
            return found
        general = self._loss(_sample(general_pack()))
        if general.left > 2 and own.left > _LEARNED:
            return Diagnosis(
                "diverged",
                f"Training has wrecked it: its loss on ordinary text rose from {_said(general)}. "
                "Train again with a learning rate ten times lower, and check that the loss falls.",
            )
        weaker, stronger = (self._loss(self._answered, v).ft for v in (_WEAKER, _STRONGER))
        margin = _CLEAR * min(own.ft, abs(own.base - own.ft))
        wants_more, wants_less = (loss < own.ft - margin for loss in (stronger, weaker))
        if wants_more and (own.left > _LEARNED or not self.runs_on):
            return Diagnosis(
                "undertrained",
                "It was stopped while still learning: a stronger copy of it predicts the right "
                f"answers better. {TRAIN_MORE}",
            )
        if self.runs_on:
            return Diagnosis(None, "")
        if self.unrelated and own.left < 0.9:
            return Diagnosis(
                "ignores_question",
                "It has learned the form of the answers, but they do not depend on the question. "
                "Check that each training answer stands beside its own question, as it may not "
                "after one column was shuffled or sorted. If they do, train for longer.",
            )
        if wants_less:
            return Diagnosis(
                "memorised",
                "It has fitted its training items too closely: a weaker copy of it predicts new "
                "answers better. Train on more varied items, or for fewer epochs.",
            )
        return Diagnosis(None, "")

    @cached_property
    def _asked(self) -> Items[Question]:
        return _sample(self.questions)

    @cached_property
    def _answered(self) -> Items[Item]:
        return Items([item.answered("") for item in self._asked], self._asked.places)

    def _loss(self, items: Items[Item], view: View = FT) -> Loss:
        columns = self.context.measure(LogLikelihood(items=items, truncate=True), view)
        counts = np.maximum(columns["tokens"] - columns["ends"], 1)
        base, ft = (
            -np.mean([own[:n].mean() for own, n in zip(columns[name], counts, strict=True)])
            for name in ("base_tokens", "view_tokens")
        )
        return Loss(float(base), float(ft))

    def _other_format(self, own: Loss) -> Diagnosis | None:
        """One in which the fine-tune does twice as well, and not only because its base does."""
        if self.context.provenance.task != "causal" or any(q.tools for q in self._asked):
            return None
        pairs = [(item.question, item.target.references[0]) for item in self._asked]
        rewritten = {
            name: [Item(prompt=form.format(asked), completion=said) for asked, said in pairs]
            for name, form in _FORMATS.items()
        }
        if self.context.provenance.chat_template and not self._asked[0].is_chat:
            rewritten["its chat template"] = [
                Item(prompt=[Message(role="user", content=asked)], completion=said)
                for asked, said in pairs
            ]
        losses = {n: self._loss(Items(rows, self._asked.places)) for n, rows in rewritten.items()}
        name, best = min(losses.items(), key=lambda entry: entry[1].ft)
        if best.ft > own.ft / 2 or best.left > min(own.left, 1) / 2:
            return None
        return Diagnosis(
            "prompt_format",
            f"It was probably trained with another prompt format: with {name}, its loss on the "
            f"right answers falls from {_said(Loss(own.ft, best.ft))}. Ask it, here and where you "
            "deploy it, exactly as it was trained, and save that chat template with it.",
        )


def _sample(items: Items[Any]) -> Items[Any]:
    return items.take(np.argsort(items.content_hashes, kind="stable")[:_SAMPLE].tolist())


def _said(loss: Loss) -> str:
    return f"{number(loss.base, 2)} to {number(loss.ft, 2)} nats a token"
