"""The classification and regression tasks: which requests they answer, and with what."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

from sway.models.hf.base import LoadedBase
from sway.models.hf.batching import Batch
from sway.models.hf.causal.divergence import DivergenceReader
from sway.models.hf.classifier.base import ClassifierBase, Outputs
from sway.models.hf.classifier.tokens import encode_item
from sway.models.hf.model import HFModel
from sway.models.hf.packing import padded_batches
from sway.models.hf.tokens import Encoded, ItemTokenizer
from sway.models.protocol import Remarks
from sway.models.requests import Columns, NextTokenDivergence, Predict, Preference, Request
from sway.results.report import Task


class ClassifierModel(HFModel):
    task: ClassVar[Task] = "classification"
    base_type: ClassVar[type[LoadedBase]] = ClassifierBase

    @classmethod
    def supports(cls, request: Request) -> bool:
        return isinstance(request, Predict | NextTokenDivergence)

    @classmethod
    def encode(
        cls, item_tokenizer: ItemTokenizer, request: Request
    ) -> tuple[list[Encoded], Remarks]:
        one = partial(encode_item, item_tokenizer, truncate=request.truncate)
        encoded, remarks = item_tokenizer.encode_each(request, one)
        if getattr(request, "positions", 0):
            idle = '"positions" does nothing for a classifier.'
            remarks = remarks._replace(notes=[*remarks.notes, idle])
        return encoded, remarks

    def decode(self, ids: Sequence[int]) -> str:
        """Its outputs are classes, as a language model's are tokens."""
        return "".join(self.base.class_names[index] for index in ids)

    def batches(self, request: Request, batch_tokens: int = 0, fewest: int = 1) -> list[Batch]:
        tokens, (encoded, _) = (
            batch_tokens or self.batch_tokens,
            self.encode(self.item_tokenizer, request),
        )
        planned = padded_batches(encoded, self.base.mode, tokens, tokens)
        return [replace(batch, salts=[self.base.salt]) for batch in planned]

    def observe(self, request: Request, batch: Batch) -> Outputs:
        outputs: Outputs = self.base.outputs([piece.item for piece in batch.pieces])
        if not outputs.logits.isfinite().all():
            raise FloatingPointError('the logits are not finite: set "dtype" to fp32 or bf16')
        return outputs

    def reduce(
        self, request: Request, batch: Batch, base: Callable[[], Outputs], view: Outputs
    ) -> Columns:
        if isinstance(request, NextTokenDivergence):
            once = [
                [replace(p, item=Encoded(p.item.ids, p.item.positions[:1]))] for p in batch.pieces
            ]
            moved = DivergenceReader(request).reduce(base().logits, view.logits, Batch(once))
            shift = (view.features - base().features).square().mean(-1)
            return moved | {"feature_shift": shift.numpy()}
        columns = {"logits": view.logits.numpy(), "features": view.features.numpy()}
        if isinstance(request, Preference):
            columns |= {"base": base().logits[:, 0].numpy(), "view": view.logits[:, 0].numpy()}
        return columns


class RegressionModel(ClassifierModel):
    task = "regression"

    @classmethod
    def supports(cls, request: Request) -> bool:
        return isinstance(request, Predict | Preference)
