"""Training the adapter's own factors: to be the base on what is kept, and itself on its task."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from sway.events import Events
from sway.models.devices import quiet
from sway.models.hf.batching import Batch
from sway.models.hf.causal.model import CausalModel
from sway.models.requests import LogLikelihood
from sway.models.views import BASE
from sway.suite.items import Item, Items

LEARNING_RATE = 1e-3
ITEMS_A_STEP = 4
"""Of each lesson."""
_LOOK_EVERY, _PATIENCE, _MOST_SELECT = 10, 3, 16
_TOP_TOKENS = 64
"""A teacher's prediction is kept as so many tokens, and one bucket for all others."""


@dataclass(frozen=True)
class Lesson:
    fit: Items[Item]
    select: Items[Item]
    teacher: Literal["base", "original", "references"]
    add_eos: bool = False

    def request(self, items: Items[Item]) -> LogLikelihood:
        return LogLikelihood(items=items, truncate=True, add_eos=self.add_eos)


@dataclass
class _Trainer:
    model: CausalModel
    factors: list[Tensor]
    original: list[Tensor]
    _taught: dict[tuple[str, str], tuple[Tensor, Tensor]] = field(default_factory=dict)

    @contextmanager
    def _as_original(self) -> Iterator[None]:
        current = [factor.data for factor in self.factors]
        try:
            _assign(self.factors, self.original)
            yield
        finally:
            _assign(self.factors, current)

    def _prediction(self, teacher: str, batch: Batch) -> tuple[Tensor, Tensor]:
        if (key := (teacher, batch.key)) not in self._taught:
            view: Callable[[], AbstractContextManager[None]] = (
                partial(self.model.view, BASE) if teacher == "base" else self._as_original
            )
            with view():
                probs = self.model.logits(batch).float().softmax(-1)
            top = probs.topk(min(_TOP_TOKENS, probs.shape[-1]))
            self._taught[key] = top.values, top.indices
        return self._taught[key]

    def losses(self, lesson: Lesson, items: Items[Item]) -> Iterator[Tensor]:
        """Batch by batch, the parts of the mean over items of each item's mean loss a token."""
        for batch in self.model.batches(lesson.request(items)):
            taught = lesson.teacher != "references" and self._prediction(lesson.teacher, batch)
            log_probs = self.model.forward.differentiable(batch).float().log_softmax(-1)
            if taught:
                by_token = _divergence(*taught, log_probs)
            else:
                ids = np.concatenate([p.item.ids[p.item.positions + 1] for p in batch.pieces])
                by_token = -log_probs.gather(
                    -1, torch.tensor(ids, device=log_probs.device).long()[:, None]
                )[:, 0]
            weights = np.repeat(1 / batch.counts, batch.counts) / len(items)
            yield by_token @ torch.tensor(weights, dtype=by_token.dtype, device=by_token.device)

    @torch.no_grad()
    def select_loss(self, lessons: Sequence[Lesson]) -> float:
        few = ((one, one.select.take(range(min(_MOST_SELECT, len(one.select))))) for one in lessons)
        return sum(float(part) for one, items in few if items for part in self.losses(one, items))


def _assign(factors: Sequence[Tensor], values: Sequence[Tensor]) -> None:
    for factor, value in zip(factors, values, strict=True):
        factor.data = value


def _divergence(probs: Tensor, tokens: Tensor, log_probs: Tensor) -> Tensor:
    """KL from the teacher, over its likeliest tokens and the bucket."""
    own = log_probs.gather(-1, tokens)
    rest, own_rest = ((1 - p.sum(-1)).clamp(min=1e-6) for p in (probs, own.exp()))
    return (torch.xlogy(probs, probs) - probs * own).sum(-1) + rest * (rest / own_rest).log()


def _groups(items: Items[Item], rng: np.random.Generator) -> Iterator[Items[Item]]:
    """The same groups in each epoch, so that a teacher runs on each only once."""
    order = rng.permutation(len(items)).tolist()
    starts = range(0, len(order), ITEMS_A_STEP)
    return cycle(items.take(order[start : start + ITEMS_A_STEP]) for start in starts)


def fit(
    model: CausalModel,
    lessons: Sequence[Lesson],
    steps: int,
    rng: np.random.Generator,
    events: Events,
) -> int:
    """Leaves the model at the step with the least loss on `select`, and returns that step."""
    factors: list[Tensor] = [p for name, p in model.network.named_parameters() if ".lora_" in name]
    model.network.requires_grad_(False)
    for factor in factors:
        factor.data = factor.data.to(torch.float32, copy=True)
        factor.requires_grad_()
    trainer = _Trainer(model, factors, [factor.data.clone() for factor in factors])
    optimizer = torch.optim.Adam(factors, LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.1, steps)
    scaler = torch.amp.GradScaler(
        factors[0].device.type, init_scale=2.0**8, enabled=model.network.dtype == torch.float16
    )
    groups = [_groups(lesson.fit, rng) for lesson in lessons]
    best, least, kept = 0, np.inf, trainer.original
    with quiet(), events.task("repairing", steps) as advance:
        for step in range(1, steps + 1):
            with torch.enable_grad():
                for lesson, group in zip(lessons, groups, strict=True):
                    for loss in trainer.losses(lesson, next(group)):
                        torch.autograd.backward(scaler.scale(loss))
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(factors, 1.0)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            schedule.step()
            advance()
            if step % _LOOK_EVERY == 0 or step == steps:
                if (now := trainer.select_loss(lessons)) < least:
                    best, least, kept = step, now, [factor.data.clone() for factor in factors]
                elif step - best >= _PATIENCE * _LOOK_EVERY:
                    break
    _assign(factors, kept)
    model.network.requires_grad_(False)
    return best
