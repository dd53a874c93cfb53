"""Items as an engine is given them."""

from sway.models.engines.server import Chat, Prompt
from sway.suite.items import Item
from sway.suite.models import LoadOptions


def prompt_of(item: Item, options: LoadOptions) -> Prompt:
    """The whole item, its answers included."""
    if item.is_chat or options.chat_template:
        variables = options.chat_template_kwargs | (item.chat_template_kwargs or {})
        return Chat(item.as_chat()[0], item.tools, variables)
    return "".join(p for p in (item.text, item.prompt, item.completion) if isinstance(p, str))
