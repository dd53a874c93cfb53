"""A model that another program runs: a GGUF file, or an OpenAI-compatible server."""

import ipaddress
from contextlib import suppress
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from sway.suite.context import LoadContext, LocalPath
from sway.suite.mapping import Name, Spec

GGUF_FIELDS = frozenset({"path", "adapter", "context", "concurrency", "timeout"})
SERVER_FIELDS = frozenset({"url", "model", "revision", "concurrency", "timeout"})
_USUAL_PORTS = {"http": 80, "https": 443}


def server_of(url: str) -> str:
    """The host, with its port unless that is the usual one. A key belongs to one of these."""
    parts = urlsplit(url)
    host = f"[{parts.hostname}]" if ":" in (parts.hostname or "") else parts.hostname or ""
    return host if parts.port in (None, _USUAL_PORTS.get(parts.scheme)) else f"{host}:{parts.port}"


class EngineFields(Spec):
    path: LocalPath | None = None
    """A GGUF model, which sway runs with llama.cpp's `llama-server`, or a file of answers."""
    context: int = Field(4096, ge=16)
    """For a GGUF model: the tokens that a prompt and its answer may take together."""
    url: str | None = None
    """An OpenAI-compatible server's address, such as `http://localhost:8000/v1`."""
    model: Name | None = None
    """The name under which that server offers the model. Optional if it offers only one."""
    concurrency: int = Field(4, ge=1, le=256)
    """How many requests an engine is sent at a time."""
    timeout: float = Field(300, gt=0)
    """Seconds to wait for an engine's reply. A request is tried three times."""
    _servers: set[str] = PrivateAttr(default_factory=set)
    """Every server of its suite. They share this set, which is whole once the suite has loaded."""

    @model_validator(mode="after")
    def _among_the_suites_servers(self, info: ValidationInfo) -> Self:
        if self.url:
            servers = LoadContext.of(info).servers
            servers |= {*self._servers, server_of(self.url)}
            self._servers = servers
        return self

    @field_validator("url")
    @classmethod
    def _plain_address(cls, url: str | None) -> str | None:
        """No message repeats the address, which may hold a key."""
        if url is None:
            return None
        url = url.strip()
        try:
            parts = urlsplit(url)
            sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            sound = False
        if not sound or "\\" in url or not url.isprintable() or " " in url:
            raise ValueError("it is no web address. Write it as in http://localhost:8000/v1.")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError(
                'it must hold no password, "?" or "#", since reports show it. '
                "Put a key in the environment variable SWAY_API_KEY."
            )
        path = parts.path.rstrip("/").removesuffix("/completions").removesuffix("/chat")
        return parts._replace(path=path or "/v1").geturl()


class Engine(EngineFields):
    """A GGUF model by its `path`, or a served one by its `url`."""

    adapter: LocalPath | None = None
    """A GGUF LoRA for the model at `path`."""
    revision: Name | None = None
    """Your name for the weights that are served. Results are reused only while it is unchanged."""

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if bool(self.path) == bool(self.url):
            raise ValueError('give either a "url" and "model", or the "path" of a GGUF file.')
        own, what = (GGUF_FIELDS, "a GGUF file") if self.path else (SERVER_FIELDS, "a server")
        for name in sorted(self.model_fields_set - own):
            if getattr(self, name) is not None:
                raise ValueError(f'"{name}" does nothing for {what}. Remove it.')
        return self

    @property
    def name(self) -> str:
        served = f"{self.model} at {self.url}" if self.model else self.url
        return str(self.adapter or self.path or served)

    @classmethod
    def of(cls, spec: EngineFields) -> "Engine":
        engine = cls.model_construct(**{name: getattr(spec, name) for name in cls.model_fields})
        engine._servers = spec._servers
        return engine

    @property
    def is_the_only_server(self) -> bool:
        return len(self._servers) <= 1

    @property
    def remote_host(self) -> str | None:
        """The server's host, unless it is this machine."""
        host = urlsplit(self.url).hostname if self.url else None
        with suppress(ValueError):
            if host in (None, "localhost") or ipaddress.ip_address(host or "").is_loopback:
                return None
        return host
