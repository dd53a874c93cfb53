"""A loaded base, which one fine-tune after another can be put on."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from sway.cache import size_of
from sway.errors import InputError, first_line
from sway.models.devices import execution_device
from sway.models.hf import pretrained
from sway.models.hf.files import ModelFiles
from sway.models.hf.tokens import ItemTokenizer
from sway.models.hf.weight_delta import WeightDelta
from sway.models.memory import is_out_of_memory
from sway.models.views import BASE
from sway.suite.models import LoadOptions

_REFUSALS = (TypeError, ValueError, RuntimeError, LookupError, AttributeError)
_DEVICE_FAULT = re.compile(r"\b(CUDA|HIP|cuDNN) error(?!.*captur)", re.IGNORECASE)
"""After one, no later result can be trusted. An operation that cannot be captured is not one."""

SAMPLE_TOKENS = 22
_TOLERANCE = {torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 5e-2}
"""Root-mean-square difference of logits, relative to their spread, that rounding can explain."""
_HELD_BYTES, _SMALL_BYTES = 2**30, 2**20
"""Logits soon fill the first. Answers are dear to write and cheap to hold, so they still fit."""
_NULL_BYTES = 2**26
"""The latest passes that null adapters were compared with are held for the test's next look."""


class Unsupported(Exception):
    """The architecture does not take the inputs that a self-check tried on it."""


@contextmanager
def trying() -> Iterator[None]:
    """A lack of memory or a fault of the device says nothing of the architecture. It is raised as
    it is, where a refusal would choose a slower way for the whole run."""
    try:
        yield
    except _REFUSALS as error:
        if is_out_of_memory(error) or _DEVICE_FAULT.search(str(error)):
            raise
        raise Unsupported(first_line(error)) from error


class BasePasses:
    """The base's observations, held for the next adapter. Past a fixed size, it runs again."""

    def __init__(self, *, enabled: bool) -> None:
        self._room = _HELD_BYTES if enabled else 0
        self._small = _SMALL_BYTES if enabled else 0
        self._held: dict[object, Any] = {}
        self._latest: dict[object, Any] = {}

    def recall(self, work: object, observe: Callable[[], Any], *, again: bool = False) -> Any:
        """`again` says that this adapter too may want it once more."""
        for held in (self._held, self._latest):
            if work in held:
                return held[work]
        if (size := size_of(observed := observe())) <= max(self._room, self._small):
            self._room -= size
            self._held[work] = observed
        elif again and size <= _NULL_BYTES:
            self._latest[work] = observed
            while size_of(self._latest) > _NULL_BYTES:
                del self._latest[next(iter(self._latest))]
        return observed

    def give_up(self) -> None:
        self._room = 0
        self._held.clear()
        self._latest.clear()


class Received(NamedTuple):
    tuned: Any = None
    """The network of a merged or full fine-tune."""
    notes: Sequence[str] = ()


class LoadedBase(ABC):
    """Make it while the network computes the base. Each task has a subclass."""

    mode: str = "padded"
    """How items are put into a batch."""
    new_head: bool | None = None
    retrained_head: bool | None = None

    def __init__(
        self, network: Any, item_tokenizer: ItemTokenizer, name: str, *, keep: bool
    ) -> None:
        known = set(range(min(len(item_tokenizer.tokenizer), item_tokenizer.limits.shared)))
        ordinary = sorted(known - set(item_tokenizer.tokenizer.added_tokens_decoder))
        self.sample = np.random.default_rng(0).choice(ordinary, SAMPLE_TOKENS).astype(np.int32)
        self.network, self.passes = network, BasePasses(enabled=keep)
        self.device = execution_device(network.get_input_embeddings())
        self.quantized = bool(getattr(network, "is_quantized", False))
        self.tolerance = _TOLERANCE[torch.bfloat16 if self.quantized else network.dtype]
        self.pristine = self.plain(self.sample)
        if self.pristine.isnan().any():
            raise InputError(
                f"{name}: this model itself predicts NaN in {network.dtype}. "
                'Set "dtype" to fp32 or bf16, or check its weights.'
            )

    @staticmethod
    @abstractmethod
    def model_classes(config: Any, name: str) -> list[Any]:
        """The transformers classes that an adapter may have been trained with, likeliest first."""

    @staticmethod
    def settings(files: ModelFiles) -> dict[str, Any]:
        """What the fine-tune needs changed in the base's config."""
        return {}

    @classmethod
    def load(
        cls,
        auto: Any,
        files: ModelFiles,
        options: LoadOptions,
        item_tokenizer: ItemTokenizer,
        *,
        keep: bool,
        **how: Any,
    ) -> Self:
        network = pretrained.load_weights(auto, files.base, options, **how)
        return cls(network, item_tokenizer, files.base.name, keep=keep)

    def receive(
        self, auto: Any, files: ModelFiles, options: LoadOptions, item_tokenizer: ItemTokenizer
    ) -> Received:
        """Get ready for a fine-tune to be put on."""
        if files.tuned is None:
            return Received()
        return Received(
            pretrained.load_weights(auto, files.tuned, options, dtype=self.network.dtype)
        )

    @abstractmethod
    def plain(self, ids: Any, network: Any = None) -> Tensor:
        """The prediction for one item, by the most ordinary call."""

    def error_of(self, expected: Tensor) -> float:
        """How far the current view's prediction on the sample lies from `expected`."""
        return relative_error(self.plain(self.sample), expected)

    def check_views(self, delta: WeightDelta, name: str) -> list[str]:
        """Switched off, and scaled to zero, the fine-tune must be the base as it was before."""
        if delta.is_zero and self.new_head:
            notes = ["Only the fine-tune's new head is trained: it changes no weight of the base."]
        elif delta.is_zero:
            notes = ["The fine-tune is untrained: it changes no weight of the base."]
        elif self.plain(self.sample).equal(self.pristine):
            notes = [
                "The fine-tune changes weights, but no prediction on a sample of ordinary tokens. "
                "Text may never reach what it changed, as with a vision tower."
            ]
        else:
            notes = []
        with delta.view(BASE):
            switched_off = self.error_of(self.pristine) <= self.tolerance / 5  # the very same pass
        with delta.swapped(BASE, delta.parts):
            zeroed = self.error_of(self.pristine) <= self.tolerance
        if not (switched_off and zeroed):
            raise InputError(
                f"{name}: with it {'scaled to zero' if switched_off else 'switched off'}, the "
                "model does not predict what the base did before, so no comparison could be "
                "trusted. Merge it, and score the result as a full fine-tune."
            )
        return notes


def relative_error(found: Tensor, expected: Tensor, *, softmax: bool = False) -> float:
    shared = min(found.shape[-1], expected.shape[-1])
    found, expected = found[:, :shared], expected[:, :shared]
    usable = expected.abs() < 1e20  # some models mask tokens out with a huge negative logit
    centred = expected - expected.where(usable, torch.nan).nanmean(-1, keepdim=True)
    error = (found - expected).where(usable, torch.nan)
    if softmax:
        error = error - error.nanmean(-1, keepdim=True)
    return float(error[usable].norm() / centred[usable].norm())


def prediction_error(found: Tensor, expected: Tensor) -> float:
    """Leaves out a shift of all of a position's logits, which changes no probability. Pythia's
    logits lie around 1,500, and rounding shifts them by more than the tolerance."""
    return relative_error(found, expected, softmax=True)


def snapshot(network: Any) -> Callable[[], None]:
    """A function that takes off whatever is put on the network from now on.

    Fine-tunes replace modules and tensors but never write into one, so references are enough.
    """
    config = network.config.get_text_config()
    rows = getattr(config, "vocab_size", None)
    tensors = [(tensor, tensor.data) for tensor in (*network.parameters(), *network.buffers())]
    modules = [(module, _copied(vars(module))) for module in network.modules()]

    def restore() -> None:
        config.vocab_size = rows
        for tensor, data in tensors:
            tensor.data = data
        for module, attributes in modules:
            vars(module).clear()
            vars(module).update(_copied(attributes))

    return restore


def _copied(attributes: dict[str, Any]) -> dict[str, Any]:
    containers = ("_modules", "_parameters", "_buffers")
    return attributes | {name: dict(attributes[name]) for name in containers}
