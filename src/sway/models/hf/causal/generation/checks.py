"""Which way of decoding gives, on this model in its current view, what a plain pass gives."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sway.models.hf.base import Unsupported, prediction_error, trying
from sway.models.hf.causal.generation.decoder import Decoder, Room
from sway.models.hf.causal.generation.graphs import Pace
from sway.models.hf.causal.generation.padded import generate_padded
from sway.models.hf.causal.generation.sampling import Sampler
from sway.models.hf.causal.generation.sequences import Draft, Drafts
from sway.models.hf.rounding import nudged
from sway.models.requests import DecoderName, Generate
from sway.suite.items import Items

if TYPE_CHECKING:
    from sway.models.hf.causal.base import CausalBase

_PROMPTS, _SHARED, _PAGE_TOKENS = (2, 9, 7), 3, 8
_STEPS = 4
"""After the prompts' own pass, one step is captured and two are replayed."""
_ROUNDINGS = 2
"""Past the tolerance, logits may still differ by so many times what other rounding alone does."""


class Way(NamedTuple):
    decoder: DecoderName
    reason: str = ""
    """Why no faster one on this device is used."""


class _Dictated(Sampler):
    """Writes the given tokens whatever the model says, and keeps what it said.

    It samples as well, with every setting on, so that a graph is tried with all that it may hold.
    """

    def __init__(self, prompts: list[list[int]], tokens: list[int], like: Tensor) -> None:
        rows = [Draft(prompt, _STEPS, np.random.default_rng(0)) for prompt in prompts]
        request = Generate(items=Items([], []), temperature=1, top_p=0.9)
        drafts = Drafts(rows, request, (), (), like.shape[-1], lambda ids: "", lambda share: None)
        super().__init__(drafts, like.device, penalty=2.0)
        self._dictated = torch.tensor(tokens, device=like.device)
        self.said = like.new_full((len(rows) + 1, _STEPS + 1, like.shape[-1]), torch.nan)

    def advance(self, rows: Tensor, logits: Tensor) -> None:
        self.said[rows, self.lengths[rows] - self._starts[rows]] = logits.to(self.said)
        super().advance(rows, logits)

    def _choose(self, rows: Tensor, written: Tensor, scores: Tensor) -> Tensor:
        super()._choose(rows, written, scores)
        return self._dictated[written]


def fastest_way(base: "CausalBase", pace: Pace) -> Way:
    """Call it inside a view."""
    sample, pace = base.sample.tolist(), replace(pace, page_tokens=_PAGE_TOKENS)
    prompts = [sample[:_SHARED] + sample[-length:] for length in _PROMPTS]
    tokens = sample[_SHARED:][: _STEPS + 1]
    written = [prompt + tokens[: _STEPS - 1] for prompt in prompts]

    def plainly() -> Tensor:
        return torch.cat([base.plain(ids)[-_STEPS:] for ids in written])

    expected = plainly()
    # In half precision, forgetting the past could hide within the tolerance.
    forgetful = base.plain(written[0][-_STEPS:]).repeat(len(prompts), 1)
    ceiling = prediction_error(forgetful, expected) / 4

    @cache
    def from_rounding() -> float:
        """In bf16 that takes half of the tolerance or more, and differs from model to model."""
        if base.network.dtype == torch.float32 and not base.quantized:
            return 0
        with nudged(base.network):
            return _ROUNDINGS * prediction_error(plainly(), expected)

    def fault_of(write: Callable[[Sampler], None]) -> str:
        sampler = _Dictated(prompts, tokens, expected.to(base.device))
        try:
            with trying():
                write(sampler)
        except Unsupported as error:
            return str(error)
        found = prediction_error(sampler.said[:-1, :-1].flatten(0, 1).cpu(), expected)
        if found <= ceiling and (found <= base.tolerance or found <= from_rounding()):
            return ""
        return f"its logits differ from a plain pass's by {found:.2g} of their spread"

    def decode(pace: Pace, sampler: Sampler) -> None:
        room = Room(rows=len(prompts), tokens=2**12, prompt_tokens=2**8)
        Decoder(base.forward, sampler, pace, room).run()

    reason = pace.why_no_graph
    if pace.capture:
        if not (fault := fault_of(partial(decode, pace))):
            return Way("graph")
        reason = f"as a CUDA graph, {fault}"
    if not (fault := fault_of(partial(decode, replace(pace, capture=None)))):
        return Way("paged", reason)
    reason, config = f"with sway's own decoder, {fault}", type(base.network.generation_config)()
    everyone = range(len(prompts))
    if not (fault := fault_of(lambda own: generate_padded(base.network, own, everyone, config))):
        return Way("padded", reason)
    return Way("solo", f"in a padded batch, {fault}")
