"""What a server lists under /v1/models, and whether a reply comes from the model that was asked."""

import re
from dataclasses import dataclass, field
from typing import Any, Self

from sway.errors import InputError, did_you_mean, listing, quoted
from sway.models.engines.client import Client, Forbidden, Rejected
from sway.suite.engines import Engine

Entry = dict[str, Any]
_LASTING = ("id", "root", "parent", "meta", "max_model_len")
"""Of an entry. vLLM, SGLang and llama-server give the present time as `created`."""
_VERSION = r"([-@:](latest|main|preview|v?\d[\d.]*))*"


@dataclass(frozen=True)
class Listing:
    name: str
    """The name to ask for the model by."""
    own: Entry = field(default_factory=dict)
    """Its entry, if it has one."""
    offered: dict[str, Entry] = field(default_factory=dict)

    @classmethod
    def read(cls, client: Client, engine: Engine) -> Self:
        try:
            reply = client.call("models")
        except (Rejected, Forbidden) as error:  # a key may be allowed to ask, and not to list
            if engine.model:
                return cls(engine.model)
            raise InputError(f'{error} Check "url", or name the "model".') from None
        entries = reply if isinstance(reply, list) else reply["data"] or ()
        offered = {entry["id"]: entry for entry in entries}
        owners = {entry.get("owned_by") for entry in offered.values()}
        if len(offered) == 1 and (not engine.model or owners == {"llamacpp"}):  # it takes any name
            ((name, own),) = offered.items()
            return cls(name, own, offered)
        if not (name := engine.model):
            raise InputError(
                f'{engine.url} offers {listing(offered, 10) or "no model"}. Name one as "model".'
            )
        if owners == {"sglang"}:  # it lists a LoRA by a name for which it serves the base
            for own in offered.values():
                in_full = f"{own['parent']}:{own['id']}" if own.get("parent") else own["id"]
                if name in (own["id"], in_full):
                    return cls(in_full, own, offered)
        if name not in offered and owners & {"vllm", "sglang"}:  # others know unlisted names
            hint = did_you_mean(name, offered, "It offers")
            raise InputError(f"{engine.url} has no model {quoted(name)}. {hint}")
        return cls(name, offered.get(name, {}), offered)

    @property
    def parent(self) -> Entry:
        """The entry of a LoRA's base."""
        return self.offered.get(self.own.get("parent") or "", {})

    @property
    def weights(self) -> object:
        """Where they were loaded from, if the server says. Two names for one model share this."""
        return self.own.get("root") and (self.own["root"], self.own.get("parent"))

    @property
    def identity(self) -> object:
        """A server with one model may serve that under a name that it does not list."""
        only = list(self.offered.values()) if len(self.offered) == 1 else []
        return [[entry.get(key) for key in _LASTING] for entry in (self.own, self.parent, *only)]

    def is_own(self, name: str) -> bool:
        """Whether a reply's `model` is this one: a version of it, or another name for its files."""
        if name in (self.name, self.own.get("id"), *(self.own.get("aliases") or ())):
            return True
        if _is_version(name, self.name) and name != self.own.get("parent"):
            return True
        other = Listing(name, self.offered.get(name, {}))
        return bool(self.weights) and self.weights == other.weights

    def lists(self, name: str) -> bool:
        return any(name == listed or _is_version(name, listed) for listed in self.offered)

    def is_tuned_from(self, name: str) -> bool:
        """OpenAI and Mistral name a fine-tune "ft:BASE:..."."""
        return self.name.startswith("ft:") and _is_version(name, self.name.split(":")[1])


def _is_version(name: str, of: str) -> bool:
    """A number may also stand within a name that asks for the latest: gemini-2.5-flash."""
    words = re.sub(r"([-:]latest|:free)$", "", of).split("-")
    between = f"{_VERSION}-" if of.endswith("-latest") else "-"
    pattern = between.join(map(re.escape, words)) + _VERSION
    return re.fullmatch(pattern, name, re.IGNORECASE) is not None
