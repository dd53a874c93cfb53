"""Training the adapter's own factors: to be the base on what is kept, and itself on its task.

A step's items are the optimiser's batch, so their number decides what is learned. How they are put
into passes does not. The lessons share a step's passes, teachers run ahead on many steps' items at
once, and no loss goes to the host between two looks at `select`.
"""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, cycle
from typing import Literal, TypeVar

import numpy as np
import torch
from torch import Tensor

from sway.errors import InputError
from sway.events import Events
from sway.models.devices import quiet
from sway.models.hf.batching import Batch
from sway.models.hf.causal.model import CausalModel
from sway.models.memory import how_to_fit, is_out_of_memory
from sway.models.requests import LogLikelihood
from sway.models.views import BASE
from sway.suite.items import Item, Items

LEARNING_RATE = 1e-3
ITEMS_A_STEP = 4
"""Of each lesson."""
_LOOK_EVERY, _PATIENCE, _MOST_SELECT = 10, 3, 16
_TOP_TOKENS = 64
"""A teacher's prediction is kept as so many tokens, and one bucket for all others."""
_LEAST_REST = 1e-6
"""That bucket's probability is a difference from 1, which fp32 cannot resolve below this."""

T = TypeVar("T")
Teacher = Literal["base", "original", "references"]
_Target = tuple[Tensor, Tensor, Tensor]
"""At each position: the teacher's likeliest tokens, their probabilities, and the bucket's."""


@dataclass(frozen=True)
class Lesson:
    fit: Items[Item]
    select: Items[Item]
    teacher: Teacher
    add_eos: bool = False


@dataclass(frozen=True, eq=False)
class _Example:
    lesson: Lesson
    item: Item
    place: str
    weight: float
    """Of its mean loss a token. Each lesson's items in a step weigh 1 together."""


def _examples(lesson: Lesson, items: Items[Item]) -> list[_Example]:
    return [_Example(lesson, *row, 1 / len(items)) for row in zip(items, items.places, strict=True)]


class _Trainer:
    def __init__(self, model: CausalModel, factors: list[Tensor]) -> None:
        self._model, self._factors = model, factors
        self.original = [factor.data.clone() for factor in factors]
        self._targets: dict[_Example, _Target] = {}
        self._batch_tokens = model.batch_tokens
        self._running: list[_Example] = []

    def within_memory(self, work: Callable[[], T]) -> T:
        """Gradients take far more room than scoring does. Smaller passes add up to the same."""
        while True:
            try:
                return work()
            except (RuntimeError, MemoryError) as error:
                if not (is_out_of_memory(error) and self._running):
                    raise
            if len(self._running) == 1:
                raise InputError(
                    f"{self._running[0].place}: ran out of memory while training on this one "
                    f"item. Shorten it, or {how_to_fit(whole_model=False)}."
                )
            self._batch_tokens = max(1, self._batch_tokens // 2)
            for factor in self._factors:
                factor.grad = None
            gc.collect()

    def _batches(self, examples: Sequence[_Example]) -> Iterator[tuple[Batch, list[_Example]]]:
        for add_eos in (False, True):
            if alike := [one for one in examples if one.lesson.add_eos == add_eos]:
                items = Items([one.item for one in alike], [one.place for one in alike])
                request = LogLikelihood(items=items, truncate=True, add_eos=add_eos)
                for batch in self._model.batches(request, self._batch_tokens):
                    self._running = [alike[index] for index in batch.indices]
                    yield batch, self._running

    def teach(self, examples: Sequence[_Example]) -> None:
        """Find the targets of those that have none yet."""
        new = [one for one in dict.fromkeys(examples) if one not in self._targets]
        for teacher in dict.fromkeys(one.lesson.teacher for one in new):
            for batch, own in self._batches([one for one in new if one.lesson.teacher == teacher]):
                parts = (x.split(batch.counts.tolist()) for x in self._target(teacher, batch))
                self._targets.update(zip(own, zip(*parts, strict=True), strict=True))

    def _target(self, teacher: Teacher, batch: Batch) -> _Target:
        width, device = min(_TOP_TOKENS, *self._model.vocabulary), self._model.forward.device
        if teacher == "references":  # who is sure of each token
            ids = np.concatenate([p.item.ids[p.item.positions + 1] for p in batch.pieces])
            tokens = torch.tensor(ids, device=device).long()[:, None].expand(-1, width)
            sure = torch.eye(1, width, device=device).expand(len(ids), -1)
            return tokens, sure, torch.zeros(len(ids), device=device)
        with self._model.view(BASE) if teacher == "base" else self._as_original():
            top = self._model.logits(batch).float().softmax(-1).topk(width)
        tokens, probs = top.indices.to(device), top.values.to(device)
        return tokens, probs, _rest(probs)

    @contextmanager
    def _as_original(self) -> Iterator[None]:
        current = [factor.data for factor in self._factors]
        try:
            _assign(self._factors, self.original)
            yield
        finally:
            _assign(self._factors, current)

    def losses(self, examples: Sequence[_Example]) -> Iterator[Tensor]:
        """Batch by batch, the parts of their weighted loss."""
        device = self._model.forward.device
        for batch, own in self._batches(examples):
            # Copied before the pass is queued, or the host would wait for its end.
            shares = np.repeat([one.weight for one in own] / batch.counts, batch.counts)
            weights = torch.tensor(shares, dtype=torch.float32, device=device)
            log_probs = self._model.forward.differentiable(batch).float().log_softmax(-1)
            parts = zip(*(self._targets[one] for one in own), strict=True)
            tokens, probs, rest = (torch.cat(part).to(log_probs.device) for part in parts)
            yield _divergence((tokens, probs, rest), log_probs).to(device) @ weights

    @torch.no_grad()
    def loss(self, examples: Sequence[_Example]) -> float:
        return float(sum(self.losses(examples)))

    @torch.enable_grad()
    def backward(self, examples: Sequence[_Example], scale: Callable[[Tensor], Tensor]) -> None:
        for loss in self.losses(examples):
            torch.autograd.backward(scale(loss))


def _assign(factors: Sequence[Tensor], values: Sequence[Tensor]) -> None:
    for factor, value in zip(factors, values, strict=True):
        factor.data = value


def _rest(probs: Tensor) -> Tensor:
    return (1 - probs.sum(-1)).clamp(min=_LEAST_REST)


def _divergence(target: _Target, log_probs: Tensor) -> Tensor:
    """KL from the teacher, over its likeliest tokens and the bucket."""
    tokens, probs, rest = target
    own = log_probs.gather(-1, tokens)
    in_bucket = torch.xlogy(rest, rest) - rest * _rest(own.exp()).log()
    return (torch.xlogy(probs, probs) - probs * own).sum(-1) + in_bucket


def _groups(lesson: Lesson, rng: np.random.Generator) -> Iterator[list[_Example]]:
    """The same groups in each epoch, so that a teacher runs on each only once."""
    order = rng.permutation(len(lesson.fit)).tolist()
    rows = (order[start : start + ITEMS_A_STEP] for start in range(0, len(order), ITEMS_A_STEP))
    return cycle(_examples(lesson, lesson.fit.take(group)) for group in rows)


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
        factor.data = factor.data.to(torch.float32, copy=True).contiguous()
        factor.requires_grad_()
    trainer = _Trainer(model, factors)
    optimizer = torch.optim.Adam(factors, LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.1, steps)
    scaler = torch.amp.GradScaler(
        factors[0].device.type, init_scale=2.0**8, enabled=model.network.dtype == torch.float16
    )
    groups = [_groups(lesson, rng) for lesson in lessons]
    select: list[_Example] = []
    for lesson in lessons:
        select += _examples(lesson, lesson.select.take(range(len(lesson.select))[:_MOST_SELECT]))
    best, least, kept = 0, np.inf, trainer.original
    with quiet(), events.task("repairing", steps) as advance:
        for start in range(0, steps, _LOOK_EVERY):
            step = min(start + _LOOK_EVERY, steps)
            coming = [[*chain(*map(next, groups))] for _ in range(start, step)]
            trainer.within_memory(partial(trainer.teach, [*chain(select, *coming)]))
            for examples in coming:
                trainer.within_memory(partial(trainer.backward, examples, scaler.scale))
                scaler.unscale_(optimizer)
                torch.nn.utils.clip_grad_norm_(factors, 1.0)
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
                schedule.step()
                advance()
            if (now := trainer.within_memory(partial(trainer.loss, select))) < least:
                best, least, kept = step, now, [factor.data.clone() for factor in factors]
            elif step - best >= _PATIENCE * _LOOK_EVERY:
                break
    _assign(factors, kept)
    model.network.requires_grad_(False)
    return best
