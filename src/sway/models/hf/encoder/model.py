"""The embedding task: texts through sentence-transformers, with the encoder's own prompts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sway.errors import plural, quoted
from sway.models.hf.batching import Batch
from sway.models.hf.encoder.base import EncoderBase
from sway.models.hf.model import HFModel
from sway.models.hf.packing import padded_batches
from sway.models.hf.tokens import Encoded, ItemTokenizer
from sway.models.protocol import Remarks
from sway.models.requests import Columns, Embeddings, Request
from sway.models.views import BASE
from sway.stats.arrays import objects
from sway.suite.items import Item

_PROMPT_NAMES = {"query": ("query",), "document": ("document", "passage", "corpus")}


class EncoderModel(HFModel):
    task = "embedding"
    base_type = EncoderBase

    @classmethod
    def supports(cls, request: Request) -> bool:
        return isinstance(request, Embeddings)

    @classmethod
    def encode(
        cls, item_tokenizer: ItemTokenizer, request: Request
    ) -> tuple[list[Encoded], Remarks]:
        """These tokens size the batches and name them. The encoder tokenises for itself."""
        return item_tokenizer.encode_each(request, partial(_encoded, item_tokenizer.tokenizer))

    def remarks(self, request: Request) -> Remarks:
        assert isinstance(request, Embeddings)
        (encoded, remarks), limit = (
            self.encode(self.item_tokenizer, request),
            self.base.tuned.max_seq_length,
        )
        notes = list(remarks.notes)
        if cut := sum(
            np.bincount(item.segments).max() > limit
            for item in encoded
            if item.segments is not None
        ):
            notes.append(
                f"in {plural(cut, 'item')}, the encoder reads only the first {limit:,} tokens."
            )
        for role in list(_PROMPT_NAMES)[: 1 + (request.items[0].text_pair is not None)]:
            for whose, encoder in (("fine-tune", self.base.tuned), ("base", self.base.own)):
                if request.with_prompts and (prompt := _prompt(encoder, role)):
                    notes.append(
                        f"the {whose} reads each {role} after its prompt, {quoted(prompt)}."
                    )
        return remarks._replace(notes=notes)

    def batches(self, request: Request, batch_tokens: int = 0, fewest: int = 1) -> list[Batch]:
        tokens = batch_tokens or self.batch_tokens
        return padded_batches(
            self.encode(self.item_tokenizer, request)[0], "padded", tokens, tokens
        )

    def observe(self, request: Request, batch: Batch) -> Columns:
        assert isinstance(request, Embeddings)
        encoder = self.base.own if self._view == BASE else self.base.tuned
        columns = {"similarity": objects([encoder.similarity_fn_name] * len(batch.indices))}
        sides = zip(*(_texts(request.items[index]) for index in batch.indices), strict=True)
        for name, role, texts in zip(
            ("vectors", "pair_vectors"), _PROMPT_NAMES, sides, strict=False
        ):
            distinct, back = np.unique(objects(texts), return_inverse=True)
            prompt = _prompt(encoder, role) if request.with_prompts else ""
            found = encoder.encode(
                distinct.tolist(),
                prompt=prompt,
                task=role,
                batch_size=len(distinct),
                show_progress_bar=False,
            )
            if not np.isfinite(found).all():
                raise FloatingPointError('the embeddings are not finite: set "dtype" to fp32')
            columns[name] = found.astype(np.float32)[back]
        return columns

    def reduce(self, request: Request, batch: Batch, base: Callable[[], Any], view: Any) -> Columns:
        return dict(view)


def _prompt(encoder: Any, role: str) -> str:
    names = (*_PROMPT_NAMES[role], encoder.default_prompt_name)
    return str(next(filter(None, map(encoder.prompts.get, names)), ""))


def _texts(item: Item) -> list[str]:
    return [text for text in (item.text, item.text_pair) if text is not None]


def _encoded(tokenizer: Any, item: Item) -> tuple[Encoded, list[str]]:
    parts = tokenizer(_texts(item), verbose=False)["input_ids"]
    ids = np.concatenate(parts).astype(np.int32)
    segments = np.repeat(np.arange(len(parts), dtype=np.int8), [len(part) for part in parts])
    return Encoded(ids, np.arange(len(ids)), segments), []
