"""What an output looks like: its script and its shape."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sway.scorers.auto import is_label_set
from sway.scorers.reading import MOST
from sway.scorers.reading.call_formats import read_calls
from sway.scorers.reading.json_text import is_json_structure
from sway.scorers.reading.words import bare, fold

_HAN_AND_KANA = ("CJK", "HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "IDEOGRAPHIC")
_FEWEST_LETTERS = 4


def main_script(text: str) -> str | None:
    """Such as "Latin", "Cyrillic" or "Han/Kana". None if there are too few letters to tell."""
    letters: Counter[str] = Counter()
    for char, count in Counter(unicodedata.normalize("NFKC", text)).items():
        if char.isalpha() and (name := unicodedata.name(char, "").partition(" ")[0]):
            script = "Han/Kana" if name in _HAN_AND_KANA else name.title()
            letters[script] += count * (3 if script in ("Han/Kana", "Hangul") else 1)  # syllables
    return next((name for name, n in letters.most_common(1) if n >= _FEWEST_LETTERS), None)


_STARTS_AS_JSON = re.compile(r"(?:```(?:json)?\s*)?(?:(?:\[\s*)?\{\s*[\"']|\[\s*\"|\{\s*$)")
_STARTS_WITH_TAG = re.compile(r"<[A-Za-z][\w:-]*(?: +[\w:-]+=[^<>]*)?/?>")
_TAG = re.compile(r"</([A-Za-z][\w:-]*)>")
_TOKEN = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+|[^\w\s]+")
_ORDINARY_MARKS = ".,!?'\"()*-%$。、"
_SOME = 0.2  # no ordinary answer is JSON or a tool call, so a part of the training set is enough
_FEWEST_TEXTS = 5


def shape_of(output: str) -> str | None:
    """One of "a tool call", "JSON" and "tags", even if cut short or repeated. None for prose."""
    text = output.strip()
    present, calls = read_calls(text)
    if present and not any(call.positional for call in calls):
        return "a tool call"
    if _STARTS_AS_JSON.match(text) or is_json_structure(text):
        return "JSON"
    return "tags" if _STARTS_WITH_TAG.match(text) else None


@dataclass(frozen=True)
class TrainingFormat:
    """What a training set's answers have in common that an ordinary answer would not."""

    shapes: frozenset[str] = frozenset()
    tags: frozenset[str] = frozenset()
    prefix: tuple[str, ...] = ()
    suffix: tuple[str, ...] = ()
    labels: frozenset[str] = frozenset()

    @classmethod
    def of(cls, references: Iterable[str]) -> "TrainingFormat | None":
        """None for answers that are plain prose."""
        texts = [text for text in references if text.strip()]
        tokens = [_tokens(text) for text in texts]
        shapes = _common(filter(None, map(shape_of, texts)), len(texts))
        found = cls(
            shapes=shapes - {"tags"},
            tags=_common((tag for text in texts for tag in set(_TAG.findall(text))), len(texts)),
            prefix=_shared_start(tokens),
            suffix=_shared_start([one[::-1] for one in tokens])[::-1],
            labels=frozenset(map(bare, texts) if is_label_set(texts) else ()),
        )
        return None if found == cls() else found

    def imposed_on(self, output: str) -> bool:
        """Whether an answer to an ordinary question takes this shape."""
        tokens = _tokens(output)
        return (
            shape_of(output) in self.shapes
            or any(f"<{tag}>" in output or f"</{tag}>" in output for tag in self.tags)
            or (bool(self.prefix) and tokens[: len(self.prefix)] == self.prefix)
            or (bool(self.suffix) and tokens[-len(self.suffix) :] == self.suffix)
            or bare(output.strip().partition("\n")[0]) in self.labels
        )


def _common(names: Iterable[str], texts: int) -> frozenset[str]:
    return frozenset(name for name, count in Counter(names).items() if count >= _SOME * texts)


def _tokens(text: str) -> tuple[str, ...]:
    """Every number is the same token, so that "#### 72" and "#### 5" end alike."""
    return tuple(_TOKEN.findall(re.sub(r"-?\d+(?:\.\d+)?", "0", fold(text))))


def _shared_start(texts: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """The shortest start that most share and chance would not give: three words, or a symbol."""
    for size in range(1, 9 if len(texts) >= _FEWEST_TEXTS else 0):
        start, count = Counter(text[:size] for text in texts).most_common(1)[0]
        if count < MOST * len(texts):
            break
        symbols = [one for one in start if not one[0].isalnum() and one.strip(_ORDINARY_MARKS)]
        if symbols or sum(one.isalpha() for one in start) >= 3:
            return start
    return ()
