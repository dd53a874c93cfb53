"""How steps are run on a device: one by one, or as replays of a CUDA graph of a fixed shape."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch

from sway.models.hf.causal.generation.pages import Shape
from sway.models.hf.packing import rounded_up

Step = Callable[[], None]
Capture = Callable[[Step], Step]
"""Takes the step once, and returns a function that does the same to the same memory."""

_SMALLEST = Shape(rows=64, pages=256)
"""Up to this, a step on a GPU takes as long as reading the weights does."""
_bucket = partial(rounded_up, per_doubling=2)
"""The next of 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on."""


@dataclass(frozen=True)
class Pace:
    steps: int
    """Between two looks at the answers. A row that has ended runs on until the next."""
    page_tokens: int
    capture: Capture | None = None
    why_no_graph: str = ""
    """Empty on a device that has no graphs."""
    smallest: Shape = _SMALLEST

    def shape(self, needed: Shape, now: Shape | None, capacity: int) -> Shape:
        """A capture costs several steps, so a shape is kept until it is outgrown or half idle."""
        if not self.capture:
            return needed
        rows = _bucket(max(needed.rows, self.smallest.rows))
        pages = _bucket(max(needed.pages + needed.rows, self.smallest.pages))  # a page more each
        fresh = Shape(rows, min(pages, capacity))
        fits = now and now.rows >= needed.rows and now.pages >= needed.pages
        return now if now and fits and 2 * fresh.rows > now.rows else fresh


def pace_for(network: Any, device: torch.device) -> Pace:
    if device.type == "cpu":  # where a look is free, and an idle row is not
        return Pace(steps=1, page_tokens=32)
    pace = partial(Pace, steps=4, page_tokens=64)
    if device.type != "cuda":
        return pace()
    if len({parameter.device for parameter in network.parameters()}) > 1:
        return pace(why_no_graph="the model is spread over several devices")
    return pace(capture=partial(cuda_graph, device))


def cuda_graph(device: torch.device, step: Step) -> Step:
    """The graph reads the weights where they lie now, so it must not outlive the view."""
    with torch.cuda.device(device):
        stream, usual, graph = _stream(device), torch.cuda.current_stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(usual)
        try:
            with torch.cuda.stream(stream):
                with _refusing_to_wait():
                    step()
                # A trainer's other threads may use the device meanwhile.
                with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                    step()
        finally:
            usual.wait_stream(stream)
    return graph.replay


@cache
def _stream(device: torch.device) -> Any:
    """One for all captures, since cuBLAS keeps a workspace for each stream."""
    return torch.cuda.Stream(device)


@contextmanager
def _refusing_to_wait() -> Iterator[None]:
    """A step that waits for the host cannot be captured. Here that is an ordinary error, where a
    capture that fails can leave torch's allocator and random state unusable."""
    usual = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(usual)
