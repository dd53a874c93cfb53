"""What a probe can ask of a model, and the columns that come back.

A request is a value: equal ones give equal results. So (request, batch, view) is a unit of work
that can be shared, cached or handed to another rank.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from sway.stats.arrays import Ints
from sway.suite.items import Item, Items
from sway.suite.items.rows import Message

if TYPE_CHECKING:
    from sway.models.sae.dictionary import Dictionary

Columns = dict[str, NDArray[Any]]
"""Named arrays whose first axis runs over items. Text and ragged columns hold objects."""
Pooling = Literal["mean", "last"]
Finish = Literal["stop", "loop", "length"]
DecoderName = Literal["graph", "paged", "padded", "solo"]
DEFAULT_NEW_TOKENS = 256
TEMPERATURES = tuple(2 ** (step / 4) for step in range(-4, 9))
"""From 0.5 to 4, and close enough for a spline to give a log-likelihood at any between them."""
THINKING_TOKENS = 2048
"""The room that a judge has to think in."""
PROMPT_END_TOKENS = 12
"""Enough of a prompt's end to show whether it opens a thinking block."""


def joined(parts: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class TokenizedItem(Item):
    """An item whose token ids are given, so that several models read exactly the same."""

    token_ids: list[int]
    answer_start: int
    """The first of them that is scored."""


def as_written(prompts: Items[Item], written: Columns) -> Items[Item]:
    """Each prompt with its answer, token for token, from the columns of `Generate`."""
    rows: list[Item] = [
        TokenizedItem.model_construct(
            text=item.plain, token_ids=[*asked.tolist(), *said.tolist()], answer_start=len(asked)
        )
        for item, asked, said in zip(
            prompts, written["prompt_ids"], written["token_ids"], strict=True
        )
    ]
    return Items(rows, prompts.places)


@dataclass(frozen=True, kw_only=True)
class Request:
    description: ClassVar[str]
    """Labels the progress bar."""
    compares: ClassVar[bool] = False
    """Whether its columns set the view against the base."""

    items: Items[Item]
    truncate: bool = False

    @property
    def question(self) -> str:
        """All that is asked, apart from the items: for cache keys."""
        asked = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "items"}
        return f"{type(self).__qualname__}{asked}"

    def effect(self, columns: Columns) -> float | None:
        """How far a view lies from the base, on a scale on which rounding adds to that. None for
        what a user would see in the same precision, such as written answers."""
        return None

    def on(self, indices: Ints) -> Self:
        """The same request for some of its items."""
        return replace(self, items=self.items.take(indices.tolist()))


@dataclass(frozen=True, kw_only=True)
class NextTokenDivergence(Request):
    """Columns `js` and `kl` (in nats, averaged over an item's positions), and what moved.

    A classifier's are over its classes, and `feature_shift` says how far its head's input moved.
    """

    description: ClassVar[str] = "divergence"
    compares: ClassVar[bool] = True
    positions: Literal["last", "all"] | None = None
    top_k: int | None = None

    def effect(self, columns: Columns) -> float:
        return float(columns["js"].mean())


@dataclass(frozen=True, kw_only=True)
class LogLikelihood(Request):
    """For each item, over its scored tokens:

    `tokens`; `base` and `view`, the summed log-probabilities; `gain`, their difference per token;
    and `repaired` and `broken`, how many tokens became, and stopped being, the likeliest.
    Token by token, `token_ids`, `base_tokens`, `view_tokens` and `view_likeliest` are ragged, and
    `ends` says whether the last of them is a special token, such as the end of a turn.
    """

    description: ClassVar[str] = "log-likelihood"
    compares: ClassVar[bool] = True
    memorisation: bool = False
    """Also `base_` and `view_` columns of `min_k` (Min-K%++) and `recalled`, and `recallable`.
    An engine gives no `min_k`."""
    tempered: bool = False
    """Also `base_tempered` and `view_tempered`: the summed log-probability at each of
    `TEMPERATURES`. That takes every logit, so an engine gives neither."""
    add_eos: bool = False
    """End each plain completion with the tokenizer's EOS, as trainers do."""

    def effect(self, columns: Columns) -> float:
        return float(np.mean((columns["view"] - columns["base"]) ** 2 / columns.get("tokens", 1)))


class Preference(LogLikelihood):
    """Of a language model, the same. A reward model gives its rewards as `base` and `view`, and
    `Predict`'s features."""

    description: ClassVar[str] = "log-likelihood or rewards"


class EndToken(LogLikelihood):
    """Columns `token_id`, each item's last scored token; `special`; and `untrained`: whether the
    base's output row for it was never trained, and the view leaves it so."""

    compares: ClassVar[bool] = False


@dataclass(frozen=True, kw_only=True)
class Generate(Request):
    """What the model writes after each item, which is a prompt with no answer.

    Columns `text`, `token_ids` and `finish`; `prompt_end`, the prompt's last words as rendered;
    and the `max_new_tokens` and `stop_tokens` that were used. A model in this process also gives
    `prompt_ids`, the `decoder` that ran with its `decoder_reason`, and each `message` as JSON if it
    has a parser of its own. An engine gives −1 for each token id, and lists no stop tokens.
    Recorded answers have no token ids, `max_new_tokens` or `stop_tokens`.
    """

    description: ClassVar[str] = "writing answers"
    max_new_tokens: int | None = None
    references: tuple[str, ...] = ()
    """The longest right answers, which set `max_new_tokens` if it is None."""
    stop: tuple[str, ...] = ()
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int = 0
    find_loops: bool = True
    penalties: bool = True
    """Apply the checkpoint's `repetition_penalty` and the like. An engine never does."""
    as_questions: bool = False
    """Send plain prompts as chats; or, with no chat template, after "Question:", for one line."""

    def as_asked(self, *, has_chat_template: bool) -> Self:
        """With `as_questions` carried out."""
        if not self.as_questions:
            return self
        rows = []
        for item in self.items:
            if isinstance(asked := item.prompt, str):
                chat = [Message(role="user", content=asked)]
                prompt = chat if has_chat_template else f"Question: {asked}\nAnswer:"
                item = item.model_copy(update={"prompt": prompt})
            rows.append(item)
        stop = self.stops(has_chat_template=has_chat_template)
        return replace(self, items=Items(rows, self.items.places), stop=stop, as_questions=False)

    def stops(self, *, has_chat_template: bool) -> tuple[str, ...]:
        """With no template, the answer to a plain question ends with its line."""
        return (*self.stop, "\n") if self.as_questions and not has_chat_template else self.stop

    def with_room(self, tokens: int) -> "WriteOn":
        own: dict[str, Any] = {one.name: getattr(self, one.name) for one in fields(Generate)}
        return replace(WriteOn(**own), max_new_tokens=tokens, references=())

    def budget(self, count_tokens: Callable[[str], int]) -> int:
        """Twice the longest reference and a little, so that a wordier right answer still fits."""
        if self.max_new_tokens or not self.references:
            return self.max_new_tokens or DEFAULT_NEW_TOKENS
        return 8 * ((2 * max(map(count_tokens, self.references)) + 23) // 8)


class WriteOn(Generate):
    """The same answers again, with more room. Recorded answers cannot give this."""


@dataclass(frozen=True, kw_only=True)
class TracedGenerate(Generate):
    """`Generate`, with all that an engine can be made to tell of how it was done.

    If it shows token ids, there are `prompt_ids`, and `stop_tokens` are those of `tried_stops` on
    which it stops. If not, there are `prompt_tokens`, each prompt's length or 0, and `pieces`: the
    text and log-probability of each token that it wrote, as JSON.
    """

    tried_stops: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Decide(Request):
    """How the model begins its reply to each item: a plain prompt, put as a user's turn, in which
    a special token is only text.

    Columns `likeliest`, the text and log-probability of the `top` first tokens, as JSON; `fits`,
    false for a prompt that is too long for the model; and `prompt_end`. A server that gives no
    log-probabilities gives the `text` that it wrote, and its `finish`.
    """

    description: ClassVar[str] = "reading the judge's yes or no"
    top: int = 20
    """The most that OpenAI's API gives."""


@dataclass(frozen=True, kw_only=True)
class Deliberate(Generate):
    """The whole reply to the prompts of `Decide`. An engine gives only that request's columns."""

    description: ClassVar[str] = "letting the judge write"
    max_new_tokens: int | None = THINKING_TOKENS


@dataclass(frozen=True, kw_only=True)
class PooledStates(Request):
    """The column `states`: [items, hidden size]."""

    description: ClassVar[str] = "hidden states"
    layer: int
    """An index into transformers' `hidden_states`: 0 is the embeddings, and -1 the last layer."""
    pooling: Pooling


@dataclass(frozen=True, kw_only=True)
class Predict(Request):
    """A classifier's `logits` [items, outputs], and the `features` that its head reads."""

    description: ClassVar[str] = "a classifier's predictions"


@dataclass(frozen=True, kw_only=True)
class Embeddings(Request):
    """A sentence encoder's `vectors` of the texts as queries, and the name of its `similarity`.

    If the items have a `text_pair`, `pair_vectors` are those of these, as documents.
    """

    description: ClassVar[str] = "a sentence encoder's embeddings"
    with_prompts: bool = True
    """Put the encoder's own prompts before the texts."""


@dataclass(frozen=True, kw_only=True)
class ExpertCounts(Request):
    """Columns `counts` [items, MoE layers, experts], `tokens`, and `layers` with their `sizes`."""

    description: ClassVar[str] = "routing"
    gates: bool = False
    """Also `gates`, the summed gate weights beside `counts`, if the model shows them."""
    only_answers: bool = False
    """Count only the tokens of an item's answer."""


class Rerouting(ExpertCounts):
    """Adds `base_counts`, and `changed` [items, MoE layers]: the mean share of new experts."""

    compares: ClassVar[bool] = True

    def effect(self, columns: Columns) -> float:
        """Squared, as the others are: the share grows only as the root of a divergence."""
        return float(columns["changed"].mean() ** 2)


@dataclass(frozen=True, kw_only=True)
class Activations(Request):
    """Ragged columns: `token_ids`, and one named after each hook.

    An item's first token is left out, since its activations are unlike any other's. `layer_norm`
    says whether the model's blocks have one, and `same_site` whether `alias` is the first hook.
    """

    description: ClassVar[str] = "activations"
    hooks: tuple[str, ...] = ()
    alias: str | None = None
    prepend_bos: bool = False
    """Put plain text behind a BOS token, where the tokenizer has one and does not add it."""


@dataclass(frozen=True, kw_only=True)
class SplicedLoss(Request):
    """The column `loss`: summed over the tokens of `Activations`, with those at a hook replaced."""

    description: ClassVar[str] = "loss with activations replaced"
    hook: str
    replacement: "Literal['themselves', 'zeros'] | Dictionary"
    """An SAE stands for its reconstruction."""
