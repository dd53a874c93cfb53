"""A sentence encoder's base: one network, inside the base's own steps and the fine-tune's."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import torch
import transformers
from torch import Tensor

from sway.models.hf.base import LoadedBase, Received
from sway.models.hf.detection import MODULES, fine_tunes_folder, saved_json
from sway.models.hf.files import Checkpoint, ModelFiles
from sway.models.hf.pretrained import settled
from sway.models.hf.tokenizer import has_vocabulary
from sway.models.hf.tokens import ItemTokenizer
from sway.models.hub import hub_errors
from sway.suite.models import LoadOptions

_SETTINGS = ("prompts", "default_prompt_name", "similarity_fn_name", "truncate_dim")
_ASSUMED = (
    "Neither the fine-tune nor its base has a modules.json, so an embedding is taken to be what "
    "sentence-transformers makes by default: for an encoder, the mean over tokens."
)


class EncoderBase(LoadedBase):
    own: Any
    """The base as a SentenceTransformer."""
    tuned: Any
    """The fine-tune as one, with its own pooling, prompts and tokenizer."""

    @staticmethod
    def model_classes(config: Any, name: str) -> list[Any]:
        if config.model_type.endswith("t5"):
            return [transformers.AutoModelForTextEncoding]
        return [transformers.AutoModel]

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
        device = how.pop("device_map")
        own = _opened(files.base, options, "cuda" if device == "auto" else device, how)
        base = cls(own[0].auto_model, item_tokenizer, files.base.name, keep=keep)
        base.own = own
        return base

    def receive(
        self, auto: Any, files: ModelFiles, options: LoadOptions, item_tokenizer: ItemTokenizer
    ) -> Received:
        folder, network = fine_tunes_folder(files), None
        listed = saved_json(folder, MODULES)
        if files.tuned:
            self.tuned = _opened(files.tuned, options, "cpu", {"dtype": self.network.dtype})
            network, self.tuned[0].model = self.tuned[0].auto_model, self.network
        elif files.adapter and listed:
            self.tuned = self._around(folder, listed, options, item_tokenizer.tokenizer)
        if not listed or not (files.tuned or files.adapter):
            self.tuned = self.own
        self.tuned.to(self.device)
        return Received(network, [] if listed or saved_json(files.base, MODULES) else [_ASSUMED])

    def _around(
        self, folder: Checkpoint, listed: Sequence[Any], options: LoadOptions, tokenizer: Any
    ) -> Any:
        """Opening an adapter's folder would load a second base, and attach to it less strictly."""
        from sentence_transformers import SentenceTransformer
        from sentence_transformers.util.misc import import_module_class

        first, trust = copy.copy(self.own[0]), options.trust_remote_code
        first.processor = copy.deepcopy(tokenizer if has_vocabulary(folder) else first.processor)
        written = (saved_json(folder, "sentence_bert_config.json") or {}).get("max_seq_length")
        positions = getattr(self.network.config, "max_position_embeddings", None) or torch.inf
        first.max_seq_length = written or min(first.max_seq_length, positions)
        said = saved_json(folder, "config_sentence_transformers.json") or {}
        with hub_errors(folder.name, "sentence encoder"):
            steps = [
                import_module_class(step["type"], folder.name, trust_remote_code=trust).load(
                    folder.name, subfolder=step["path"]
                )
                for step in listed[1:]
            ]
            settings = {name: said.get(name) for name in _SETTINGS}
            return SentenceTransformer(modules=[first, *steps], device=str(self.device), **settings)

    @torch.no_grad()
    def plain(self, ids: Any, network: Any = None) -> Tensor:
        tokens = torch.tensor(ids, device=self.device if network is None else network.device)[None]
        inputs = {"input_ids": tokens.long(), "attention_mask": torch.ones_like(tokens).long()}
        states: Tensor = (network or self.network)(**inputs)[0]
        return states[0].float().cpu()


def _opened(checkpoint: Checkpoint, options: LoadOptions, device: str, how: dict[str, Any]) -> Any:
    from sentence_transformers import SentenceTransformer

    with hub_errors(checkpoint.name, "sentence encoder"):
        encoder = SentenceTransformer(
            checkpoint.name,
            revision=checkpoint.commit,
            device=device,
            trust_remote_code=options.trust_remote_code,
            model_kwargs=how,
        )
    return settled(encoder, checkpoint)
