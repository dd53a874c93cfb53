"""The token that ends a text, where a file spells it out. It is no part of an answer."""

import re

_NAME = (
    r"(?:seed:)?(?:eo[sdtmap]|pad|return|stop|im_end|end"
    r"|(?:eo[tms]|finetune_right_pad)_(?:id|token)"
    r"|end[_▁ ]?of[_▁ ]?(?:text|turn|sentence|sequence|message|utterance|prompt)(?:_token)?"
    r"|(?:role|turn|text|assistant|message)_end)"
)
_END_TOKEN = re.compile(
    # Between bars nothing is ordinary text. Between plain brackets, <end> and [stop] may be.
    rf"(?i:<[|\uff5c]{_NAME}[|\uff5c]>|\[\|{_NAME}\|\]|[<\[](?!(?:end|stop|return)[>\]]){_NAME}[>\]])"
    r"|</s>|<turn\|>|\[SEP\]|\[e~\[|<extra_id_1>|<SPECIAL_\d+>"
)
_LONGEST = 32


def without_end_tokens(text: str) -> str:
    """Also without padding after them, and the <s> that goes with </s>."""
    end, has_html = len(text), "<s>" in text[1:]
    while found := _last_token(text, end):
        if (
            found[0] == "</s>"
            and has_html
            and text.count("<s>", 1, end) >= text.count("</s>", 0, end)
        ):
            break  # it closes HTML's tag
        end = found.start()
    return text if end == len(text) else text[:end].removeprefix("<s>").rstrip()


def _last_token(text: str, end: int) -> re.Match[str] | None:
    while end and text[end - 1].isspace():
        end -= 1
    found = _END_TOKEN.finditer(text, max(end - _LONGEST, 0), end)
    return next((token for token in found if token.end() == end), None)
