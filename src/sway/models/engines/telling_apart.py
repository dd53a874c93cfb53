"""Whether a served base and fine-tune are two models. A server may ignore the name it is asked."""

import math

import numpy as np

from sway.errors import InputError, plural, quoted
from sway.models.engines.client import Rejected
from sway.models.engines.prompts import Chat, Prompt, prompt_of
from sway.models.engines.replies import Reply
from sway.models.engines.server import Server
from sway.models.requests import Generate, Request
from sway.suite.models import LoadOptions

_PROMPTS, _TOKENS = 8, 16
"""Two models nearly always differ on the first prompt, at least in their log-probabilities."""
_ROUNDING = 1e-3
"""Of a log-probability. One model varies by less, unless it runs in half precision."""
_TIMES_THE_NOISE = 4
"""Two models are so much further apart than two replies of either one."""
_OPEN = (
    "Tell a story about a lighthouse keeper.",
    "Describe a walk through a market in a far country.",
    "Write a letter to a friend about moving house.",
)
_OPEN_TOKENS, _LONG_ENOUGH = 128, 600
"""Free writing meets a near tie every few words, so even a light fine-tune parts from its base
long before so many characters."""


def check_they_differ(
    base: Server, ft: Server, request: Request, options: LoadOptions, *, one_server: bool
) -> None:
    """Raises if they are shown to be one. The same short answers alone do not show that."""

    def are_one(why: str) -> InputError:
        return InputError(
            f"{base.client.name} and {ft.client.name} are one model: {why}. Check that the server "
            'has loaded the fine-tune, and correct "model".'
        )

    weights = ft.listing.weights
    if one_server and (base.model == ft.model or (weights and weights == base.listing.weights)):
        raise are_one("the server lists the same weights for both")
    if isinstance(request, Generate):
        request = request.as_asked(has_chat_template=ft.has_chat_template)
    prompts = [prompt_of(item, options) for item in request.items.take(_spread(request))]
    alike: list[Reply] = []
    varies = False
    for prompt, tokens in _trials(prompts):
        try:
            ours, theirs = _opening(ft, prompt, tokens), _opening(base, prompt, tokens)
        except Rejected:  # an item's is said when the item has its turn
            continue
        named = ft.answers_as
        if named == base.model != ft.model or (one_server and named and named == base.answers_as):
            raise are_one(f"the replies to both come from {quoted(named)}")
        if not (gap := _gap(ours, theirs)):
            alike.append(ours)
            if len(alike) == len(prompts) and any(p for one in alike for _, p in one.pieces):
                raise are_one(
                    f"they give the same log-probabilities on {plural(len(alike), 'prompt')}"
                )
            continue
        again = _opening(ft, prompt, tokens), _opening(base, prompt, tokens)
        noise = max(map(_gap, (ours, theirs), again))
        if gap > _TIMES_THE_NOISE * noise:
            return
        varies = True
        if noise == math.inf:  # it samples, so more prompts would show no more
            break
    if not (alike or varies):
        return
    if not varies and sum(len(one.text) for one in alike[len(prompts) :]) >= _LONG_ENOUGH:
        raise are_one("they answer your prompts, and open questions too, in the very same words")
    is_unlisted = ft.listing.offered and not ft.listing.own
    may_be_one = is_unlisted or not (varies or (ft.listing.own and base.listing.own))
    if one_server and may_be_one and ft.takes_any_name(prompts[0]):
        raise are_one("nothing tells them apart, and the server also answers to a made-up name")
    why = "vary as much by themselves" if varies else "are alike, and have no log-probabilities"
    ft.client.events.note(
        f"{base.client.name} and {ft.client.name} cannot be told apart, since their answers {why}. "
        "Check that they are two models."
    )


def _spread(request: Request) -> list[int]:
    count = len(request.items)
    return list(range(0, count, -(-count // _PROMPTS)))


def _trials(prompts: list[Prompt]) -> list[tuple[Prompt, int]]:
    """The user's prompts, and then open questions in the same form; each with its tokens."""
    first = prompts[0]
    asked = [Chat.asking(q, first.variables) if isinstance(first, Chat) else q for q in _OPEN]
    return [(one, _TOKENS) for one in prompts] + [(one, _OPEN_TOKENS) for one in asked]


def _opening(server: Server, prompt: Prompt, tokens: int) -> Reply:
    fields = server.sampling() | {"max_tokens": tokens}
    try:
        return server.reply_to(prompt, fields | server.asking_for_log_probs(prompt))
    except Rejected:
        return server.reply_to(prompt, fields)


def _gap(one: Reply, other: Reply) -> float:
    """Between their log-probabilities. It is infinite between two texts."""
    ours, theirs = (np.array([p for _, p in own.pieces], float) for own in (one, other))
    if one.text != other.text or ours.shape != theirs.shape:
        return math.inf
    if np.allclose(ours, theirs, rtol=_ROUNDING, atol=0):
        return 0.0
    return float(np.abs(ours - theirs).max())
