"""Whether a served base and fine-tune are two models. A server may ignore the name it is asked."""

from contextlib import suppress

import numpy as np

from sway.errors import InputError, plural, quoted
from sway.models.engines.client import Forbidden, Rejected
from sway.models.engines.prompts import Prompt, body_of, prompt_of
from sway.models.engines.replies import Reply
from sway.models.engines.server import Server
from sway.models.requests import Generate, Request
from sway.suite.models import LoadOptions

_PROMPTS, _TOKENS = 8, 16
"""Two models nearly always differ on the first prompt, at least in their log-probabilities."""
_ROUNDING = 1e-3
"""Of a log-probability. One model varies by less, unless it runs in half precision."""
_MADE_UP = "no such model"


def check_they_differ(
    base: Server, ft: Server, request: Request, options: LoadOptions, *, one_server: bool
) -> None:
    """Raises if they are shown to be one. The same answers alone do not show that."""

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
    has_log_probs = False
    for prompt in prompts:
        try:
            ours, theirs = _opening(ft, prompt), _opening(base, prompt)
        except Rejected:  # which is said when the item has its turn
            return
        named = ft.answers_as
        if named == base.model != ft.model or (one_server and named and named == base.answers_as):
            raise are_one(f"the replies to both come from {quoted(named)}")
        if not _alike(ours, theirs):
            return
        has_log_probs = has_log_probs or any(log_prob for _, log_prob in ours.pieces)
    if has_log_probs:
        raise are_one(f"they give the same log-probabilities on {plural(len(prompts), 'prompt')}")
    if one_server and not (ft.listing.own and base.listing.own) and _takes_any_name(ft, prompts[0]):
        raise are_one("they answer alike, and the server also answers to a made-up name")
    ft.client.events.note(
        f"{base.client.name} and {ft.client.name} began {plural(len(prompts), 'answer')} alike, "
        "and give no log-probabilities to tell them apart by. Check that they are two models."
    )


def _spread(request: Request) -> list[int]:
    count = len(request.items)
    return list(range(0, count, -(-count // _PROMPTS)))


def _opening(server: Server, prompt: Prompt) -> Reply:
    fields = server.sampling() | {"max_tokens": _TOKENS}
    try:
        return server.reply_to(prompt, fields | server.asking_for_log_probs(prompt))
    except Rejected:
        return server.reply_to(prompt, fields)


def _alike(one: Reply, other: Reply) -> bool:
    ours, theirs = (np.array([p for _, p in own.pieces], float) for own in (one, other))
    same_shape = one.text == other.text and ours.shape == theirs.shape
    return same_shape and np.allclose(ours, theirs, rtol=_ROUNDING, atol=0)


def _takes_any_name(server: Server, prompt: Prompt) -> bool:
    with suppress(Rejected, Forbidden, ConnectionError):
        server.post(body_of(prompt) | {"model": _MADE_UP, "max_tokens": _TOKENS})
        return True
    return False
