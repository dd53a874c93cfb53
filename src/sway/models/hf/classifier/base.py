"""A classifier's base. One that lacks the fine-tune's head is given that head, in every view."""

import hashlib
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple, Self

import numpy as np
import torch
import transformers
from torch import Tensor

from sway.errors import InputError, listing
from sway.models.hf import pretrained
from sway.models.hf.adapter.tensors import HEADS, PREFIX
from sway.models.hf.base import LoadedBase, Received, relative_error
from sway.models.hf.detection import fine_tunes_folder, num_outputs, saved_json
from sway.models.hf.files import ModelFiles
from sway.models.hf.padding import right_padded
from sway.models.hf.tokens import Encoded, ItemTokenizer
from sway.suite.models import LoadOptions


class Outputs(NamedTuple):
    logits: Tensor
    features: Tensor
    """What the head read."""


class ClassifierBase(LoadedBase):
    gaps: Sequence[str] = ()
    """The tensors that the base's checkpoint lacks."""
    class_names: Sequence[str] = ()
    salt = ""
    """Stands for all that the current fine-tune changed about the base's own view."""

    @staticmethod
    def model_classes(config: Any, name: str) -> list[Any]:
        return [transformers.AutoModelForSequenceClassification]

    @staticmethod
    def settings(files: ModelFiles) -> dict[str, Any]:
        return {"num_labels": num_outputs(files)}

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
        config = pretrained.read_config(files.base, options)
        config.update(cls.settings(files))
        how |= {"config": config, "ignore_mismatched_sizes": True}
        network, gaps = pretrained.load_with_gaps(auto, files.base, options, **how)
        base = cls(network, item_tokenizer, files.base.name, keep=keep)
        base.gaps, base.new_head = gaps, bool(gaps)
        return base

    def receive(
        self, auto: Any, files: ModelFiles, options: LoadOptions, item_tokenizer: ItemTokenizer
    ) -> Received:
        tuned = super().receive(auto, files, options, item_tokenizer).tuned
        own = saved_json(fine_tunes_folder(files), "config.json") or {}
        inherited = saved_json(files.base, "config.json")
        self.class_names = _names([own] if self.new_head else [own, inherited], num_outputs(files))
        words = item_tokenizer.tokenizer
        pads = (
            own.get("pad_token_id"),
            words.pad_token_id,
            inherited.get("pad_token_id"),
            words.eos_token_id,
        )
        pad = next((token for token in pads if token is not None), None)
        if pad is not None and pad >= item_tokenizer.limits.embedded:
            pad = None  # added for training, and its embedding was not saved: pad nothing
        saved = _saved_tensors(files, tuned)
        head = self._take_head(files, saved) if self.new_head else ""
        self.retrained_head = not self.new_head and any(
            name.partition(".")[0] in HEADS
            and name in saved
            and not saved[name].to(live).equal(live)
            for name, live in self.network.named_parameters()
        )
        # An added token has no embedding yet, so another stands in for it while padding is tried.
        rows = self.network.get_input_embeddings().num_embeddings
        self._pad_with(pad if pad is None or pad < rows else min(set(range(99)) - set(self.sample)))
        self.mode = "padded" if pad is not None and self._padding_is_harmless() else "solo"
        self._pad_with(pad)
        self.salt, self.pristine = f"{pad} {head}", self.plain(self.sample)
        return Received(tuned)

    def _pad_with(self, token: int | None) -> None:
        """A decoder classifies the last token that is not this."""
        for config in (self.network.config, self.network.config.get_text_config()):
            config.pad_token_id = token

    def _take_head(self, files: ModelFiles, saved: dict[str, Tensor]) -> str:
        """Returns its hash."""
        if lost := [name for name in self.gaps if name not in saved]:
            raise InputError(
                f"{fine_tunes_folder(files).name}: neither it nor its base has weights for "
                f"{listing(lost)}, so they would be random. Train it again with those layers in "
                '"modules_to_save".'
            )
        digest = hashlib.sha256()
        for name, live in self.network.named_parameters():
            in_head = name in self.gaps or name.partition(".")[0] in HEADS
            if in_head and name in saved and saved[name].shape == live.shape:
                live.data = saved[name].to(live, copy=True)
                digest.update(live.data.float().cpu().numpy().tobytes())
        return digest.hexdigest()

    def _padding_is_harmless(self) -> bool:
        short = self.sample[:5]
        both = self.outputs([self._item(ids, self.network) for ids in (self.sample, short)])
        return relative_error(torch.cat(both, -1)[1:], self.plain(short)) <= self.tolerance

    def plain(self, ids: Any, network: Any = None) -> Tensor:
        """The features too, since one logit has no spread to measure an error against."""
        return torch.cat(self.outputs([self._item(ids, network or self.network)], network), -1)

    @staticmethod
    def _item(ids: Any, network: Any) -> Encoded:
        """An encoder-decoder classifies its end token."""
        config = network.config
        ids = np.append(ids, config.eos_token_id) if config.is_encoder_decoder else ids
        return Encoded(ids, np.arange(len(ids)))

    @torch.no_grad()
    def outputs(self, items: Sequence[Encoded], network: Any = None) -> Outputs:
        device = self.device if network is None else network.device
        network = network or self.network
        pad = getattr(network.config, "pad_token_id", None)
        ids, mask = right_padded([item.ids for item in items], pad or 0, device)
        inputs = {"input_ids": ids, "attention_mask": mask}
        if items[0].segments is not None:
            inputs["token_type_ids"], _ = right_padded([i.segments for i in items], 0, device)
        read: list[tuple[Tensor, Tensor]] = []
        with ExitStack() as hooks:
            for name, module in network.named_children():
                if name in HEADS:
                    hook = module.register_forward_hook(lambda _, x, y: read.append((x[0], y)))
                    hooks.enter_context(hook)
            logits = network(**inputs).logits
        features, written = read[0] if read else (logits, logits)
        if written.ndim == 3:  # a decoder's head reads every token, and the last one counts
            real = mask if pad is None else ids != pad
            last = (real * torch.arange(ids.shape[1], device=device)).argmax(1)
            features = features[torch.arange(len(ids)), last.to(features.device)]
        elif features.ndim == 3:
            features = features[:, 0]
        return Outputs(logits.float().cpu(), features.float().cpu())


def _saved_tensors(files: ModelFiles, tuned: Any) -> dict[str, Tensor]:
    saved = dict(tuned.state_dict()) if tuned else {}
    for name, array in (files.adapter.tensors if files.adapter else {}).items():
        saved[name.removeprefix(PREFIX).replace(".base_layer", "")] = torch.from_numpy(array)
    return saved


def _names(configs: Sequence[dict[str, Any]], count: int) -> list[str]:
    for config in configs:
        named = config.get("id2label") or {}
        if named.keys() == set(map(str, range(count))):
            return [str(named[str(index)]) for index in range(count)]
    return [f"LABEL_{index}" for index in range(count)]
