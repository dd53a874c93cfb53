"""From an engine's fields to the kind of server that it is."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from sway.errors import InputError, did_you_mean, listing, quoted
from sway.models.engines.client import Client, Rejected, users_key
from sway.models.engines.gguf_file import read_gguf
from sway.models.engines.llama_cpp import LlamaCpp
from sway.models.engines.process import serving
from sway.models.engines.server import Server
from sway.models.engines.vllm import Sglang, Vllm
from sway.suite.engines import Engine

_BY_OWNER: dict[str, type[Server]] = {"llamacpp": LlamaCpp, "vllm": Vllm, "sglang": Sglang}


@contextmanager
def well_formed(name: str) -> Iterator[None]:
    """A reply that lacks a part is the server's failure."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise ConnectionError(
            f"{name} sent a reply that is empty or lacks a part ({type(error).__name__}: "
            f"{quoted(error)}). Check the server's log, and run again"
        ) from error


@contextmanager
def connect(engine: Engine) -> Iterator[Server]:
    opened = closing(Client(engine, engine.url, users_key())) if engine.url else serving(engine)
    with opened as client:
        with well_formed(engine.name):
            listed = _listed(client, engine)
            kind = _BY_OWNER.get(listed.get("owned_by", ""), Server)
            if kind is LlamaCpp and "meta" not in listed:  # its router, in front of several
                kind = Server
            name = listed["id"] if kind is LlamaCpp else engine.model or listed["id"]
            server = kind(client, name, listed, engine.concurrency)
        if engine.path:
            file = read_gguf(engine.path)
            server.precision, server.has_chat_template = file.precision, file.has_chat_template
        yield server


def _listed(client: Client, engine: Engine) -> dict[str, Any]:
    try:
        offered = {entry["id"]: entry for entry in client.call("models")["data"] or ()}
    except Rejected as error:
        if engine.model:
            return {}
        raise InputError(f'{error} Check "url", or name the "model".') from None
    owners = {entry.get("owned_by") for entry in offered.values()}
    if len(offered) == 1 and (not engine.model or owners == {"llamacpp"}):  # which takes any name
        return dict(*offered.values())
    if not engine.model:
        raise InputError(
            f'{engine.url} offers {listing(offered, 10) or "no model"}. Name one as "model".'
        )
    # SGLang picks a LoRA by "base:adapter". Other servers know names that they do not list.
    names = [engine.model]
    if owners == {"sglang"}:
        names += reversed(engine.model.split(":"))
    found = next((offered[name] for name in names if name in offered), None)
    if found is None and owners & {"vllm", "sglang"}:
        hint = did_you_mean(engine.model, offered, "It offers")
        raise InputError(f"{engine.url} has no model {quoted(engine.model)}. {hint}")
    return dict(found or {})
