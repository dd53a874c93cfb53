"""A model's thinking, told apart from its answer."""

import re

_ANALYSIS = "<|channel|>analysis<|message|>"
_BLOCKS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "[THINK]": "[/THINK]",
    "<seed:think>": "</seed:think>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>thought": "<channel|>",
    _ANALYSIS: "<|end|>",
}
_OPENS = re.compile("|".join(map(re.escape, _BLOCKS)))
# Other models end a turn with <|end|>, so that alone it closes nothing.
_CLOSES = re.compile("|".join(re.escape(end) for end in _BLOCKS.values() if end != "<|end|>"))
_NEXT_MESSAGE = re.compile(r"<\|end\|>(?=<\|start\|>)")
_FRAMING = re.compile(
    r"<\|start\|>assistant|<\|channel\|>final(?: ?<\|constrain\|>\w+)?<\|message\|>|<\|return\|>"
)


def opens_thinking(prompt_text: str) -> bool:
    """Whether a rendered prompt ends by opening a thinking block."""
    return prompt_text.rstrip().endswith(tuple(_BLOCKS))


def split_thinking(text: str, opened: bool) -> tuple[str, bool]:
    """The answer without thinking blocks, and whether one was left unclosed.

    `opened` says that the prompt opened a block. A closing tag with no opening one says so too.
    """
    if text.startswith("analysis") and "assistantfinal" in text:  # gpt-oss without special tokens
        return text.partition("assistantfinal")[2].strip(), False
    kept, at, unclosed = [], 0, False
    first = _OPENS.search(text)
    close = _CLOSES.search(text) or (_NEXT_MESSAGE.search(text) if opened else None)
    if close and (opened or not first or close.start() < first.start()):
        at = close.end()
    elif opened:
        return "", True
    for block in _OPENS.finditer(text):
        if block.start() < at:
            continue
        before, end = text[at : block.start()], text.find(_BLOCKS[block[0]], block.end())
        if end >= 0:
            kept.append(before)
            at = end + len(_BLOCKS[block[0]])
        elif block[0] == _ANALYSIS or not before.rpartition("\n")[2].strip():
            kept.append(before)  # in the middle of a line, the tag is only being talked about
            at, unclosed = len(text), True
    answer = _FRAMING.sub("", "".join(kept) + text[at:])
    return (text if answer == text else answer.strip()), unclosed
