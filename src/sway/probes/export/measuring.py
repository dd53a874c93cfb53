"""Running the fine-tune, its export and the exported base on the same prompts and tokens.

An export in this process takes the fine-tune's place in memory, so the fine-tune goes first.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

import numpy as np

from sway.errors import InputError
from sway.models.locating import in_fp32
from sway.models.requests import (
    Columns,
    Generate,
    LogLikelihood,
    TokenizedItem,
    TracedGenerate,
    joined,
)
from sway.models.views import BASE, FT, View
from sway.probes.base import ProbeContext
from sway.probes.export import usage
from sway.probes.export.survival import LogProbs
from sway.probes.export.usage import Usage
from sway.stats.arrays import Floats, Ints
from sway.suite.items import Item, Items
from sway.suite.items.rows import Message
from sway.suite.models import Models

SCORED_TOKENS = 32
"""Of each answer. llama.cpp takes a request for each."""
_CHATS = Items(
    [
        Item(id=f"sway's own chat {n}", prompt=[Message(role="user", content=said)])
        for n, said in enumerate(("Hello!", "What is the capital of France?"), 1)
    ],
    ["sway's own chat"] * 2,
)
"""These show the chat template where no prompt is a chat."""


@dataclass
class Measured:
    ft: Columns
    sure: list[bool]
    """Whether the fine-tune gives each of its answers more than half of the probability."""
    rows: Ints
    """The items that `tokens` and `log_probs` are of."""
    usages: list[Usage] = field(default_factory=list)
    precision: str | None = None
    export: Columns | None = None
    """What it wrote, unless its chat template refuses the prompts."""
    stop_tokens: list[int] | None = None
    tokens: LogLikelihood | None = None
    log_probs: LogProbs | None = None
    export_chose_tokens: bool = False


def _view(models: Models) -> View:
    return FT if models.adapter else BASE


class _Reference:
    """What the fine-tune wrote and how it reads, held while the other models run."""

    def __init__(self, context: ProbeContext, request: Generate) -> None:
        self._context, provenance = context, context.provenance
        self._day, self._has_template = (
            provenance.chat_template_date,
            bool(provenance.chat_template),
        )
        as_chats = request.as_questions or context.models.options.chat_template
        requests = [request]
        if self._has_template and not (as_chats or any(item.is_chat for item in request.items)):
            requests.append(
                Generate(items=_CHATS, max_new_tokens=SCORED_TOKENS, penalties=request.penalties)
            )
        written = [context.measure(one) for one in requests]
        self.answers, self._all = written[0], joined(written)
        self._asked = list(map(self._for_export, requests, written))
        self._named = [p for one in self._asked for p in zip(one.items.ids, one.items, strict=True)]
        self._vocabulary: dict[int, usage.Token] = {}
        for row, (name, _) in enumerate(self._named):
            ids = [*self._all["prompt_ids"][row].tolist(), *self._all["token_ids"][row].tolist()]
            for at, token in enumerate(ids):
                if token not in self._vocabulary:
                    self._vocabulary[token] = usage.Token(context.decode([token]), name, at)
        self._pieces = {n: context.decode([n]) for n in self.answers["stop_tokens"][0].tolist()}
        self._pieces |= {n: token.piece for n, token in self._vocabulary.items()}

    def _for_export(self, request: Generate, own: Columns) -> TracedGenerate:
        """With the fine-tune's budget, and its template's variables on each chat."""
        request = request.as_asked(has_chat_template=self._has_template)
        options, rows = self._context.models.options, []
        for item in request.items:
            variables = options.chat_template_kwargs | (item.chat_template_kwargs or {})
            is_chat = item.is_chat or options.chat_template
            rows.append(
                item.model_copy(update={"chat_template_kwargs": variables}) if is_chat else item
            )
        return TracedGenerate(
            items=Items(rows, request.items.places),
            truncate=request.truncate,
            max_new_tokens=int(own["max_new_tokens"][0]),
            stop=request.stop,
            find_loops=request.find_loops,
            tried_stops=tuple(own["stop_tokens"][0].tolist()),
        )

    def scoring(self, answers: Iterable[Sequence[int]]) -> LogLikelihood:
        """The start of each answer, after the fine-tune's own prompt."""
        items = self._asked[0].items
        rows = [
            TokenizedItem.model_construct(
                text=item.plain,
                token_ids=[*prompt.tolist(), *map(int, answer[:SCORED_TOKENS])],
                answer_start=len(prompt),
            )
            for item, prompt, answer in zip(items, self.answers["prompt_ids"], answers, strict=True)
        ]
        return LogLikelihood(items=Items(rows, items.places))

    def run_export(self, models: Models, tokens: LogLikelihood, found: Measured) -> list[Floats]:
        """Fills in `found`, and returns the export's log-probabilities if it can score."""
        with self._context.other(_with_room(models, self._all)) as export:
            found.precision, can_score = export.precision, export.supports(tokens)
            found.export_chose_tokens = not can_score
            foreign = usage.other_vocabulary(self._vocabulary, export.decode) if can_score else None
            try:
                written = [export.measure(one, _view(models)) for one in self._asked]
            except InputError as error:
                if models.engines:
                    raise
                said = f"the export cannot read the prompts ({error.problems[0].rstrip('.')})"
                found.usages.append(foreign or usage.failed("chat_template", said))
            else:
                found.export, day = written[0], self._day if models.engines else None
                found.usages.append(
                    foreign
                    or usage.same_prompts(
                        self._named, self._all, joined(written), export.decode, day
                    )
                )
            if foreign or not can_score:
                return []
            if found.export:
                found.stop_tokens = found.export["stop_tokens"][0].tolist()
                found.usages.append(usage.same_stops(self._all, found.stop_tokens, self._pieces))
            return list(export.measure(tokens, _view(models))["view_tokens"])

    def run_exported_base(self, models: Models, tokens: LogLikelihood) -> list[Floats]:
        with self._context.other(_with_room(models, self._all)) as base:
            if not base.supports(tokens):
                raise InputError(
                    '"exported_base" is on a server that cannot score given text. Give the GGUF '
                    "file or the folder that it serves."
                )
            if usage.other_vocabulary(self._vocabulary, base.decode):
                raise InputError(
                    '"exported_base" has another vocabulary than the fine-tune. Export the base '
                    "that it was trained on, with the fine-tune's tokenizer."
                )
            return list(base.measure(tokens, _view(models))["view_tokens"])


def measure(
    context: ProbeContext, request: Generate, export: Models, exported_base: Models | None
) -> Measured:
    reference = _Reference(context, request)
    written = reference.answers
    tokens = reference.scoring(written["token_ids"])
    own = context.measure(tokens)
    whole = (written["finish"] == "stop") & (own["tokens"] == [*map(len, written["token_ids"])])
    found = Measured(written, (whole & (own["view"] > np.log(0.5))).tolist(), np.arange(len(whole)))
    theirs = reference.run_export(export, tokens, found)
    if found.export and found.export_chose_tokens:
        answers, theirs = _retokenised(context, found.export)
        found.rows = np.flatnonzero([len(answer) for answer in answers])
        tokens = reference.scoring(answers).on(found.rows)
        theirs = [theirs[row] for row in found.rows]
    if theirs:
        own = context.measure(tokens)
        under = reference.run_exported_base(exported_base, tokens) if exported_base else None
        found.tokens, found.log_probs = (
            tokens,
            LogProbs(
                list(own["base_tokens"]),
                list(own["view_tokens"]),
                _on_shared_tokens(theirs, tokens, own),
                under and _on_shared_tokens(under, tokens, own),
            ),
        )
    return found


def log_probs_in_fp32(context: ProbeContext, export: Models, found: Measured) -> LogProbs | None:
    """As `found` has them, but with the export computing in fp32. None if it cannot."""
    if export.engines or found.tokens is None or found.log_probs is None:
        return None
    own = context.measure(found.tokens)
    try:
        with context.other(in_fp32(export)) as model:
            theirs = list(model.measure(found.tokens, _view(export))["view_tokens"])
    except InputError:  # out of memory
        return None
    theirs = _on_shared_tokens(theirs, found.tokens, own)
    return replace(found.log_probs, export=theirs, exported_base=None)


def _with_room(models: Models, ft: Columns) -> Models:
    """A GGUF file gets the context that the prompts need, unless the suite sets one."""
    engine = models.base_engine
    if not engine or not engine.path or "context" in engine.model_fields_set:
        return models
    needed = max(map(len, ft["prompt_ids"])) + int(ft["max_new_tokens"].max())
    room = 512 * (needed // 512 + 2)
    return replace(models, base_engine=engine.model_copy(update={"context": room}))


def _retokenised(context: ProbeContext, export: Columns) -> tuple[list[list[int]], list[Floats]]:
    """Each answer's ids and log-probabilities, for as long as the server's tokens are our own."""
    answers, log_probs = [], []
    for written in map(json.loads, export["pieces"]):
        ids = context.token_ids("".join(piece for piece, _ in written[:SCORED_TOKENS]))
        agreeing = list(
            takewhile(
                lambda pair: _is_piece(context.decode([pair[0]]), *pair[1]),
                zip(ids, written, strict=False),
            )
        )
        answers.append([token for token, _ in agreeing])
        log_probs.append(np.array([log_prob for _, (_, log_prob) in agreeing], float))
    return answers, log_probs


def _is_piece(ours: str, theirs: str, log_prob: float | None) -> bool:
    """A token that is decoded alone may lose its leading space."""
    return log_prob is not None and "\ufffd" not in ours and theirs in (ours, f" {ours}")


def _on_shared_tokens(scores: list[Floats], tokens: LogLikelihood, own: Columns) -> list[Floats]:
    """Without the tokens that the base lacks, which the fine-tune's results leave out too."""
    kept = []
    for values, item, scored in zip(scores, tokens.items, own["token_ids"], strict=True):
        assert isinstance(item, TokenizedItem)
        shared = np.isin(item.token_ids[item.answer_start :], scored)
        kept.append(values[shared] if len(values) == len(shared) else values)
    return kept
