"""Loading the one tokenizer and chat template that every view reads with."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import transformers
from transformers.utils import cached_file

from sway.errors import InputError
from sway.models.hf.files import Checkpoint, ModelFiles
from sway.models.hub import hub_errors
from sway.suite.models import LoadOptions

_VOCABULARY_FILES = (
    "tokenizer.json", "tokenizer.model", "vocab.json", "vocab.txt", "spiece.model", "tekken.json",
)  # fmt: skip


class LoadedTokenizer(NamedTuple):
    tokenizer: Any
    origin: str
    template_origin: str | None
    """None if there is no chat template."""


def load_tokenizer(files: ModelFiles, config: Any, options: LoadOptions) -> LoadedTokenizer:
    """The fine-tune's own, as far as it has them; else the base's. `config` is the base's."""
    if files.adapter:
        own, tuned = "adapter", Checkpoint(str(files.adapter.folder))
    else:
        own, tuned = "fine-tune", files.tuned or files.base
    has_own = tuned != files.base and has_vocabulary(tuned)
    tokenizer = _load(tuned if has_own else files.base, config, options)
    origin = own if has_own else "base"
    if tuned != files.base and (template := (has_own and tokenizer.chat_template) or _lone(tuned)):
        tokenizer.chat_template = template
        return LoadedTokenizer(tokenizer, origin, own)
    if has_own and has_vocabulary(files.base):
        tokenizer.chat_template = _load(files.base, config, options).chat_template
    tokenizer.chat_template = tokenizer.chat_template or _lone(files.base)
    return LoadedTokenizer(tokenizer, origin, "base" if tokenizer.chat_template else None)


def _lone(checkpoint: Checkpoint) -> Any:
    """A chat template that was saved without its tokenizer, or by a processor."""
    with hub_errors(checkpoint.name, "chat template"):
        for name in ("chat_template.jinja", "tokenizer_config.json", "chat_template.json"):
            if not (file := _find(checkpoint, name)):
                continue
            text = file.read_text(encoding="utf-8")
            saved = text if file.suffix == ".jinja" else json.loads(text).get("chat_template")
            if saved:
                return (
                    {t["name"]: t["template"] for t in saved} if isinstance(saved, list) else saved
                )
    return None


def _find(checkpoint: Checkpoint, name: str) -> Path | None:
    found = cached_file(
        checkpoint.name,
        name,
        revision=checkpoint.commit,
        _raise_exceptions_for_missing_entries=False,
        _raise_exceptions_for_connection_errors=False,
    )
    return Path(found) if found else None


def has_vocabulary(checkpoint: Checkpoint) -> bool:
    folder = Path(checkpoint.name)
    return bool(checkpoint.commit) or any((folder / name).is_file() for name in _VOCABULARY_FILES)


def _load(checkpoint: Checkpoint, config: Any, options: LoadOptions) -> Any:
    missing = InputError(
        f"{checkpoint.name}: there is no tokenizer here. Save one with tokenizer.save_pretrained."
    )
    if not (has_vocabulary(checkpoint) or any(Path(checkpoint.name).glob("tokeniz*"))):
        raise missing
    with hub_errors(checkpoint.name, "tokenizer"):
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            checkpoint.name,
            # By the model's type, transformers corrects a wrong `tokenizer_class`.
            config=config,
            # mistral-common's backend gives no offsets, and reads no chat template.
            mistral_format=False,
            revision=checkpoint.commit,
            trust_remote_code=options.trust_remote_code,
        )
    if len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1:  # made up from a bare config
        raise missing
    return tokenizer
