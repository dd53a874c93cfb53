"""Answers that break off."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from sway.audit.corpus import Corpus, said
from sway.audit.findings import FEWEST_HARMFUL, Flag, counted, flag, is_harmful
from sway.scorers.entailment.speech import is_code
from sway.suite.items.thinking import split_thinking

_CLOSED = re.compile(r"[^\w\s,:(\[{=+\-–—/&<$]\Z|(?:####|(?i:answer)(?: is|:)) *\S+\Z")
_DANGLING = re.compile(
    r"(?:(?<= )(?:the|an?|and|or|but|which|because|than|if|its|their|your|our|my)|\w,| [=+(]"
    r"|(?<= )(?P<may_end>of|to|for|from|with|by|as|at|in|is|are|was|were|has|that|when))\Z"
)
"""Some of them may end a sentence, as in "I did not know that", so they tell only in numbers."""
_LIST_ITEM = re.compile(r"\s*(?:[-*•#|]|\d+[.)])")
_TAIL = 60
_SENTENCE_WORDS = 6
"""Shorter answers are often names or phrases, which need no full stop."""
_CANNOT_END, _CUT_AT_RANDOM = 1 / 3, 0.2
"""About a third of English words cannot end a sentence, so a cut at random shows that often. If a
fifth of the answers without a full stop end in such a word, most of the others were cut too."""
_SAME_LENGTH, _FEWEST_AT_A_LIMIT, _STANDS_OUT = 0.3, 10, 5


def broken_off(corpus: Corpus) -> Iterator[Flag]:
    """A passage that is paired with a query may be cut anywhere."""
    if corpus.labels and corpus.labels.codes.min() >= 0:
        return
    why: dict[int, str] = {}
    unended: list[tuple[int, str]] = []
    for index, whole in corpus.replies(
        np.setdiff1d(range(len(corpus)), corpus.rows.plain_texts).tolist()
    ):
        reply = said(whole)
        if reply != whole and split_thinking(whole, False)[1]:
            why[index] = "its thinking never ends"
        elif "```" in reply and _has_open_fence(reply):
            why[index] = "a code block never closes"
        elif not _CLOSED.search(reply[-_TAIL:]) and _is_prose(reply):
            unended.append((index, reply))
    endings = ((index, _DANGLING.search(reply[-_TAIL:])) for index, reply in unended)
    dangling = {index: bool(found["may_end"]) for index, found in endings if found}
    likely = len(why) + min(len(dangling) / _CANNOT_END, len(unended))
    are_many = is_harmful(int(likely), len(corpus)) and len(dangling) >= FEWEST_HARMFUL
    cut = [index for index, may_end in dangling.items() if are_many or not may_end]
    why |= dict.fromkeys(cut, "it ends in mid-sentence")
    sentences = [i for i, reply in unended if not _LIST_ITEM.match(reply.rpartition("\n")[2])]
    if is_harmful(len(dangling), len(sentences), _CUT_AT_RANDOM):
        why = dict.fromkeys(sentences, "it has no ending") | why
    why |= _at_a_limit(corpus, unended, len, "characters")
    why |= _at_a_limit(corpus, unended, lambda text: len(text.split()), "words")
    if why:
        seen, total = len(why), len(corpus)
        stops = seen >= FEWEST_HARMFUL and is_harmful(max(seen, int(likely)), total)
        is_more = stops and not is_harmful(seen, total)
        unseen = f", and about {int(likely) - seen:,} more may do so unseen" if is_more else ""
        yield flag(
            "cut",
            corpus.rows,
            sorted(why),
            f"{counted(seen, total, 'answers')} break off{unseen}",
            "Complete them or drop them, or the model will learn to stop short. If a model wrote "
            "them, raise its limit on tokens.",
            stops_gate=stops,
            drop=True,
            note=why.__getitem__,
        )


def _has_open_fence(text: str) -> bool:
    """A completion may close a block that its prompt opened."""
    return text.count("```") % 2 == 1 and not text.endswith("```")


def _is_prose(text: str) -> bool:
    if len(text.split(None, _SENTENCE_WORDS)) < _SENTENCE_WORDS or text.startswith(("{", "[")):
        return False
    last = text.rpartition("\n")[2]
    return not last[:1].isspace() or bool(_LIST_ITEM.match(last) and not is_code(text))


def _at_a_limit(
    corpus: Corpus, unended: Sequence[tuple[int, str]], length: Callable[[str], int], unit: str
) -> dict[int, str]:
    """Many answers without an ending are just as long, and far fewer are nearly that long."""
    lengths = Counter(map(length, {reply for _, reply in unended}))
    limit, count = max(lengths.items(), key=lambda entry: entry[1], default=(0, 0))
    if count < max(_FEWEST_AT_A_LIMIT, _SAME_LENGTH * lengths.total()):
        return {}
    every = Counter(map(length, set(corpus.rows.answers)))
    stands_out = count >= _STANDS_OUT * max(every[limit - 2], every[limit + 1])
    at_it = [reply.split() for _, reply in unended if length(reply) == limit]
    endings = {words[-1] for words in at_it}
    openings = {tuple(filter(str.isalpha, words[:2])) for words in at_it}  # without ids and dates
    # A low limit leaves few other lengths. But nobody writes to an exact count of characters.
    variety = max(len(every), len(openings) if length is len else 0)
    if not stands_out or min(len(endings), variety) < _FEWEST_AT_A_LIMIT:
        return {}  # as with answers from a few templates
    note = f"it ends after {limit:,} {unit}, as many others do"
    return {index: note for index, reply in unended if limit - 1 <= length(reply) <= limit}
