"""A model's thinking, told apart from its answer."""

import re

_ANALYSIS = "<|channel|>analysis<|message|>"
_BLOCKS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<seed:think>": "</seed:think>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|channel>thought": "<channel|>",
}
THINKING_TAGS = (*_BLOCKS, *_BLOCKS.values())
_OPENS = re.compile("|".join(map(re.escape, _BLOCKS)))
_CLOSES = re.compile("|".join(map(re.escape, _BLOCKS.values())))
_FRAMING = re.compile(r"<\|(?:START|END)_RESPONSE\|>|<\|(?:begin|end)_of_solution\|>")

# gpt-oss writes a series of messages, each with a header that names its channel and recipient.
_HEADER = re.compile(
    r"(?:<\|start\|>\w+)?(?: ?to=[\w.-]+ ?)?<\|channel\|>(?P<channel>\w*)"
    r"(?:[^<]|<\|constrain\|>){0,120}(?:<\|message\|>|\Z)"
)
_MESSAGE_END = re.compile(r"<\|(?:end|return|call|start)\|>")
_BARE_HEADER = re.compile(r"assistant(?:final|(?:commentary|analysis)?(?= to=functions\.))")
"""What is left of one when special tokens are skipped."""


def opens_thinking(prompt_text: str) -> bool:
    """Whether a rendered prompt ends by opening a thinking block."""
    return prompt_text.rstrip().endswith((*_BLOCKS, _ANALYSIS))


def closes_thinking(text: str) -> bool:
    """Whether a text ends a thinking block that no tag in it has opened."""
    first, close = _OPENS.search(text), _CLOSES.search(text)
    lone = bool(close and (not first or close.start() < first.start()))
    return lone or bool(_bare_header(text))


def split_thinking(text: str, opened: bool) -> tuple[str, bool]:
    """The answer without thinking blocks, and whether one was left unclosed.

    `opened` says that the prompt opened a block. A closing tag with no opening one says so too.
    """
    if header := _bare_header(text):
        return text[header.end() :].strip(), False
    if _HEADER.search(text) and not text.startswith("<think>"):
        return _split_channels(text, opened)
    kept, at, unclosed = [], 0, False
    if (close := _CLOSES.search(text)) and (opened or closes_thinking(text)):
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
        elif not before.rpartition("\n")[2].strip():
            kept.append(before)  # in the middle of a line, the tag is only being talked about
            at, unclosed = len(text), True
    answer = _FRAMING.sub("", "".join(kept) + text[at:])
    return (text if answer == text else answer.strip()), unclosed


def _bare_header(text: str) -> re.Match[str] | None:
    return _BARE_HEADER.search(text) if text.startswith("analysis") else None


def _split_channels(text: str, opened: bool) -> tuple[str, bool]:
    """Its final messages and its calls. Commentary counts only where there is nothing else."""
    headers = list(_HEADER.finditer(text))
    ends = [*(header.start() for header in headers[1:]), len(text)]
    said = [] if opened else [_MESSAGE_END.split(text[: headers[0].start()])[0]]
    comments = []
    for header, end in zip(headers, ends, strict=True):
        body = _MESSAGE_END.split(text[header.end() : end])[0]
        if "to=functions." in header[0]:
            said.append(f"{header[0].removeprefix('<|start|>assistant')}{body}<|call|>")
        elif header["channel"] == "final":
            said.append(body)
        elif header["channel"] == "commentary":
            comments.append(body)
    answer = "".join(said).strip() or "".join(comments).strip()
    return answer, not answer and headers[-1]["channel"] != "final"
