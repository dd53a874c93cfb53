"""The seq2seq task: which requests it answers. It reads logits as the causal task does."""

from functools import partial
from typing import ClassVar

from sway.models import requests
from sway.models.hf.batching import Batch
from sway.models.hf.causal.divergence import DivergenceReader
from sway.models.hf.causal.likelihood import LikelihoodReader
from sway.models.hf.causal.model import CausalModel, Readers
from sway.models.hf.packing import padded_batches
from sway.models.hf.seq2seq.base import Seq2SeqBase
from sway.models.hf.seq2seq.generation import Seq2SeqGenerationReader
from sway.models.hf.seq2seq.tokens import encode_item
from sway.models.hf.tokens import Encoded, ItemTokenizer
from sway.models.protocol import Remarks
from sway.models.requests import Request


class Seq2SeqModel(CausalModel):
    task = "seq2seq"
    base_type = Seq2SeqBase
    readers: ClassVar[Readers] = {
        requests.NextTokenDivergence: DivergenceReader,
        requests.Generate: Seq2SeqGenerationReader,
        requests.LogLikelihood: LikelihoodReader,
    }

    @classmethod
    def supports(cls, request: Request) -> bool:
        return super().supports(request) and not isinstance(request, requests.EndToken)

    @classmethod
    def encode(
        cls, item_tokenizer: ItemTokenizer, request: Request
    ) -> tuple[list[Encoded], Remarks]:
        reader = cls.reader(request)
        if isinstance(request, requests.Generate):  # the tokenizer ends an answer by itself
            request = reader.adapted(item_tokenizer.tokenizer)
        return item_tokenizer.encode_each(request, partial(encode_item, item_tokenizer, reader))

    def _packed(
        self, request: Request, encoded: list[Encoded], tokens: int, positions: int
    ) -> list[Batch]:
        return padded_batches(encoded, self.mode, tokens, positions)
