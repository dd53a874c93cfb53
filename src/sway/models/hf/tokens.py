"""Items as token ids: computed once, and the same for every view."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sway.errors import InputError, plural, quoted
from sway.models.hf.chat.template import ChatTemplate
from sway.models.protocol import Remarks
from sway.models.requests import Request, TokenizedItem
from sway.stats.arrays import Ints
from sway.suite.items.chat import Span
from sway.suite.items.rows import Item
from sway.suite.models import LoadOptions

_CHUNK = 512
UNREAD_PAIR = "the second text of a pair is not read, since this is a language model"


@dataclass(frozen=True)
class Tokens:
    ids: NDArray[np.int32]
    answer: NDArray[np.bool_] | None
    """Which tokens are the completion or an assistant's turn; None if the item has neither."""
    own: NDArray[np.bool_]
    """Which tokens are the item's own words, if it is a `text` inside a chat template; else all."""
    known: NDArray[np.bool_]
    """Which tokens both the base and the fine-tune can predict."""

    def __getitem__(self, keep: slice | Ints) -> "Tokens":
        answer = None if self.answer is None else self.answer[keep]
        return Tokens(self.ids[keep], answer, self.own[keep], self.known[keep])


Positions = Callable[[Tokens], Ints]


@dataclass(frozen=True, slots=True)
class Encoded:
    ids: NDArray[np.int32]
    positions: Ints
    segments: NDArray[np.int8] | None = None
    """For an input in two parts, such as a pair of texts: the part that each token belongs to."""


@dataclass(frozen=True)
class Limits:
    context: int | None
    embedded: int
    """How many token ids the model can read."""
    shared: int
    """How many of them the base and the fine-tune both have."""


@dataclass(frozen=True)
class _Rendered:
    text: str
    spans: Sequence[Span]
    chat: bool
    own: Span | None = None
    notes: Sequence[str] = ()
    answered: bool = False
    """Whether it has a completion, even one with nothing to score."""
    given: TokenizedItem | None = None


class ItemTokenizer:
    def __init__(self, tokenizer: Any, limits: Limits, options: LoadOptions) -> None:
        self.tokenizer = tokenizer
        self.limits = limits
        self.template = ChatTemplate(
            tokenizer, options.chat_template_kwargs, options.chat_template_date
        )
        self._always_chat = options.chat_template
        self._has_variables = bool(options.chat_template_kwargs)
        self._encoded: dict[tuple[str, str], tuple[list[Encoded], Remarks]] = {}
        # What the tokenizer puts before a text. What it puts after (an EOS) would move `last`.
        bare = tokenizer("a", add_special_tokens=False)["input_ids"]
        dressed = tokenizer("a")["input_ids"]
        self._lead: list[int] = dressed[: dressed.index(bare[0])] if bare else []

    def encode(self, request: Request, positions_in: Positions) -> tuple[list[Encoded], Remarks]:
        """Raises InputError, naming every item that cannot be scored."""
        if (key := (request.question, request.items.digest)) not in self._encoded:
            self._encoded[key] = self._encode(request, positions_in)
        return self._encoded[key]

    def encode_each(
        self, request: Request, encode_one: Callable[[Item], tuple[Encoded, list[str]]]
    ) -> tuple[list[Encoded], Remarks]:
        """The same, for a task that reads items in its own way. `encode_one` also gives remarks,
        and raises ValueError for an item that it cannot read."""
        if (key := (request.question, request.items.digest)) in self._encoded:
            return self._encoded[key]
        encoded, problems, items = [], [], request.items
        remarks: Counter[str] = Counter()
        for item, place in zip(items, items.places, strict=True):
            try:
                one, said = encode_one(item)
                if problem := self._fault(one.ids, one.positions, too_long=False):
                    raise ValueError(f"{quoted(item.plain)} {problem}")
            except ValueError as error:
                problems.append(f"{place}: {error}")
            else:
                encoded.append(one)
                remarks.update(said)
        if problems:
            raise InputError(*problems)
        chats = any(map(self.is_chat, items))
        self._encoded[key] = encoded, Remarks(_counted(remarks, len(items)), chats)
        return self._encoded[key]

    def is_chat(self, item: Item) -> bool:
        return item.is_chat or self._always_chat

    def framed(
        self, texts: Sequence[str], limit: int | None, *, truncate: bool, **how: Any
    ) -> tuple[Any, list[str]]:
        """A text or a pair with the tokenizer's own special tokens, cut as trainers cut them."""
        found = self.tokenizer(*texts, verbose=False, **how)
        if limit is None or (length := len(found["input_ids"])) <= limit:
            return found, []
        if not truncate:
            raise ValueError(f"{quoted(texts[0])} {_too_long(length, limit)}")
        cut = self.tokenizer(*texts, truncation=True, max_length=limit, **how)
        return cut, [f"the text was cut to the {limit:,} tokens that the model reads"]

    def _encode(self, request: Request, positions_in: Positions) -> tuple[list[Encoded], Remarks]:
        items, context = request.items, self.limits.context
        encoded: list[Encoded] = []
        problems: list[str] = []
        unread: Counter[str] = Counter()
        cut = novel = glued = chats = 0
        for start in range(0, len(items), _CHUNK):
            rendered = {}
            for index in range(start, min(start + _CHUNK, len(items))):
                try:
                    rendered[index] = self._render(items[index])
                except ValueError as error:
                    problems.append(f"{items.places[index]}: {error}")
            for index, tokens in zip(rendered, self._tokenise([*rendered.values()]), strict=True):
                too_long = context is not None and len(tokens.ids) > context
                if too_long and context and request.truncate:
                    tokens, too_long, cut = self._truncated(tokens, context), False, cut + 1
                positions = positions_in(tokens)
                if problem := self._fault(tokens.ids, positions, too_long):
                    problems.append(
                        f"{items.places[index]}: {quoted(items[index].plain)} {problem}"
                    )
                novel += not tokens.known.all()
                glued += _is_glued(rendered[index])
                chats += rendered[index].chat
                unread.update(rendered[index].notes)
                if items[index].text_pair is not None:
                    unread.update([UNREAD_PAIR])
                encoded.append(Encoded(tokens.ids, positions))
        if problems:
            raise InputError(*problems)
        notes = self._notes(len(items), cut, novel, glued)
        notes += _counted(unread, len(items))
        if chats and (bare := sum(not (self.is_chat(i) or i.text) for i in items)):
            notes.append(
                f"{bare:,} of the {plural(len(items), 'item')} went without the chat template, "
                'unlike the others. If all were trained as chats, set "chat_template: true".'
            )
        if self._has_variables and not chats and not isinstance(items[0], TokenizedItem):
            notes.append('no item is a chat, so "chat_template_kwargs" does nothing here.')
        return encoded, Remarks(notes, chats > 0)

    def _fault(self, ids: NDArray[np.int32], positions: Ints, too_long: bool) -> str | None:
        if too_long:
            return _too_long(len(ids), self.limits.context or 0)
        if not len(positions):
            return "has no token to score. Lengthen it or remove it."
        if (largest := int(ids.max())) >= self.limits.embedded:
            return (
                f"holds the token {quoted(self.tokenizer.decode([largest]))}, for which neither "
                "the base nor the adapter has an embedding. Save the adapter with its embeddings."
            )
        return None

    def _notes(self, total: int, cut: int, novel: int, glued: int) -> list[str]:
        among, notes = f"of the {plural(total, 'item')}", []
        if cut:
            notes.append(f"truncated {cut:,} {among} to the last {self.limits.context:,} tokens.")
        if novel:
            notes.append(
                f"{novel:,} {among} hold tokens that the base lacks. The base reads each as its "
                "mean embedding, and predictions are compared on the shared vocabulary."
            )
        if glued > total / 2:
            notes.append(
                f"in {glued:,} {among}, no space separates prompt and completion. They are joined "
                'as written; if the model was trained on them as a chat, set "chat_template: true".'
            )
        return notes

    def _render(self, item: Item) -> _Rendered:
        if isinstance(item, TokenizedItem):
            return _Rendered("", (), False, given=item)
        if item.train_detail or not self.is_chat(item):
            text = "".join(
                p for p in (item.text, item.prompt, item.completion) if isinstance(p, str)
            )
            return _Rendered(text, item.trained_parts, False)
        chat = self.template.render(item)
        return _Rendered(chat.text, chat.spans, True, chat.own, chat.notes, bool(item.completion))

    def _tokenise(self, rendered: Sequence[_Rendered]) -> list[Tokens]:
        if not rendered:
            return []
        with_offsets = self.tokenizer.is_fast and any(item.spans or item.own for item in rendered)
        found = self.tokenizer(
            [item.text for item in rendered],
            add_special_tokens=False,
            return_offsets_mapping=with_offsets,
            return_attention_mask=False,
            verbose=False,
        )
        tokens = []
        for index, (item, body) in enumerate(zip(rendered, found["input_ids"], strict=True)):
            if item.given:
                ids, every = (
                    np.array(item.given.token_ids, np.int32),
                    np.arange(len(item.given.token_ids)),
                )
                tokens.append(
                    Tokens(
                        ids, every >= item.given.answer_start, every >= 0, ids < self.limits.shared
                    )
                )
                continue
            offsets = found["offset_mapping"][index] if with_offsets else None
            answer, own = np.zeros(len(body), dtype=bool), np.ones(len(body), dtype=bool)
            for span in item.spans:
                answer |= self._overlapping(span, item.text, body, offsets)
            if item.own:
                own = self._overlapping(item.own, item.text, body, offsets)
            lead = self._lead if body[: len(self._lead)] != self._lead else []
            ids = np.array(lead + body, dtype=np.int32)
            answer, own = (np.pad(mask, (len(lead), 0)) for mask in (answer, own))
            answered = item.spans or item.answered
            whole = Tokens(ids, answer if answered else None, own, ids < self.limits.shared)
            leading_bos = int(np.cumprod(ids == self.tokenizer.bos_token_id).sum())
            tokens.append(whole[max(0, leading_bos - 1) :])
        return tokens

    def _overlapping(
        self, span: Span, text: str, ids: list[int], offsets: Sequence[Span] | None
    ) -> NDArray[np.bool_]:
        """The tokens that cover any of a span, and so also one that straddles its start."""
        if offsets is not None:
            starts, ends = np.array(offsets, dtype=int).reshape(-1, 2).T
            # Some tokenizers trim a whitespace token's offsets to nothing, at its end.
            covering: NDArray[np.bool_] = (ends > span[0]) & (
                np.minimum(starts, ends - 1) < span[1]
            )
            return covering
        before, upto = (self.tokenizer.encode(text[:at], add_special_tokens=False) for at in span)
        pairs = enumerate(zip(before, ids, strict=False))
        first = next((i for i, (one, other) in pairs if one != other), len(before))
        return np.isin(np.arange(len(ids)), np.arange(first, len(upto)))

    def _truncated(self, tokens: Tokens, length: int) -> Tokens:
        lead, total = len(self._lead), len(tokens.ids)
        return tokens[np.r_[:lead, total - length + lead : total]]


def _too_long(length: int, context: int) -> str:
    return (
        f"has {length:,} tokens, over the model's context of {context:,}. Shorten it, or set "
        '"truncate: true" on the probe.'
    )


def _counted(remarks: Counter[str], total: int) -> list[str]:
    return [f"in {n:,} of the {plural(total, 'item')}, {text}." for text, n in remarks.items()]


def _is_glued(item: _Rendered) -> bool:
    if item.chat or not item.spans or not item.spans[0][0]:
        return False
    joint = item.text[item.spans[0][0] - 1 : item.spans[0][0] + 1]
    return joint.isascii() and not any(character.isspace() for character in joint)
