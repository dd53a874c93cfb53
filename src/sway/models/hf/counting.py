"""How many tokens an item takes in training. Only the tokenizer is loaded."""

from sway.events import Events
from sway.models.devices import quiet
from sway.models.hf import pretrained
from sway.models.hf.chat.template import ChatTemplate
from sway.models.hf.dry_run import context_of
from sway.models.hf.files import locate
from sway.models.hf.tokenizer import load_tokenizer
from sway.suite.items import Item
from sway.suite.models import Models

_ADDED = 8
"""More special tokens than any tokenizer puts round a text."""


class TokenCounter:
    def __init__(self, models: Models, events: Events) -> None:
        options = self._options = models.options
        with events.task("loading the tokenizer"), quiet():
            files = locate(models, events)
            config = pretrained.read_config(files.base, options)
            self._tokenizer = load_tokenizer(files, config, options).tokenizer
        self._template = ChatTemplate(
            self._tokenizer, options.chat_template_kwargs, options.chat_template_date
        )
        self.context = context_of(config)
        self.has_template = bool(self._tokenizer.chat_template)

    def is_chat(self, item: Item) -> bool:
        return item.is_chat or self._options.chat_template

    def length_over(self, limit: int, item: Item) -> int | None:
        """None if it fits. Raises ValueError if the chat template refuses it."""
        if is_chat := self.is_chat(item):
            text = self._template.text_of(item)
        else:
            parts = (item.text, item.text_pair, item.prompt, item.completion)
            text = "".join(part for part in parts if isinstance(part, str))
        if len(text.encode()) + _ADDED <= limit:  # no token is shorter than a byte
            return None
        ids = self._tokenizer(text, add_special_tokens=not is_chat, verbose=False).input_ids
        length = len(ids)
        if item.completion and not is_chat and ids[-1] != self._tokenizer.eos_token_id:
            length += 1  # a trainer adds it
        return length if length > limit else None
