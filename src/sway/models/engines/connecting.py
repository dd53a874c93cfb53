"""From an engine's fields to the kind of server that it is."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from sway.errors import quoted
from sway.events import Events
from sway.models.engines.client import Client
from sway.models.engines.gguf_file import read_gguf
from sway.models.engines.keys import key_for
from sway.models.engines.listing import Listing
from sway.models.engines.llama_cpp import LlamaCpp
from sway.models.engines.ollama import Ollama
from sway.models.engines.process import serving
from sway.models.engines.server import Server
from sway.models.engines.transformers_serve import TransformersServe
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
def connect(engine: Engine, events: Events) -> Iterator[Server]:
    if engine.url:
        opened: Any = closing(Client(engine, engine.url, key_for(engine), events))
    else:
        opened = serving(engine, events)
    with opened as client:
        with well_formed(engine.name):
            listing = Listing.read(client, engine)
            server = _kind(client, listing)(client, listing, engine.concurrency)
        if engine.path:
            file = read_gguf(engine.path)
            server.precision, server.has_chat_template = file.precision, file.has_chat_template
        yield server


def _kind(client: Client, listing: Listing) -> type[Server]:
    if TransformersServe.lists(listing):
        return TransformersServe
    if kind := _BY_OWNER.get(listing.own.get("owned_by", "")):
        is_router = kind is LlamaCpp and "meta" not in listing.own  # in front of several
        return Server if is_router else kind
    return Ollama if Ollama.serves(client, listing) else Server
