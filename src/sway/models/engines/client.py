"""JSON to and from one server, with its failures as sway's errors and its key in nothing."""

import importlib
import json
import re
import threading
import time
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from sway.errors import InputError
from sway.events import Events
from sway.models.engines.keys import Key
from sway.results.text import excerpt
from sway.suite.engines import Engine

_RETRIES = 2
_PAUSES = (2, 4, 8, 16, 30, 30, 30)
"""Seconds between the rounds of tries after a 429. Together they outlast a limit by the minute."""
_TOO_LONG = re.compile(
    r"context (size|length|window|limit)|maximum (model|allowed) length|prompt is too long"
    r"|max-model-len|tokens\W* is too large",
    re.IGNORECASE,
)
"""No code is agreed on for this. These are words of llama.cpp, vLLM, SGLang and hosted services."""


class Rejected(InputError):
    """The server understood a request, and will not serve it."""

    said = ""
    """Why, in its own words."""
    code: object = None

    @property
    def too_long(self) -> bool:
        return _TOO_LONG.search(self.said) is not None

    @property
    def by_a_filter(self) -> bool:
        """In the ways of Azure and of OpenAI's reasoning models."""
        return self.code == "content_filter" or "prompt was flagged" in self.said

    @property
    def while_thinking(self) -> bool:
        """Those models may also give an error where their limit cuts off their thinking."""
        return "Could not finish the message because max_tokens" in self.said


class Forbidden(InputError):
    """The key does not allow this, though it may allow other things."""


def extra(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise InputError(
            f'GGUF files and servers need the "{name}" package. '
            "Install it with: pip install 'sway-probes[engines]'"
        ) from None


def _deadline_hooks(seconds: float) -> dict[str, list[Any]]:
    """httpx times each read, so blank lines that keep a connection alive would never time out."""
    httpx: Any = extra("httpx2")

    class Timed(httpx.SyncByteStream):  # type: ignore[misc]
        def __init__(self, stream: Any, deadline: float) -> None:
            self._stream, self._deadline = stream, deadline

        def __iter__(self) -> Iterator[bytes]:
            for chunk in self._stream:
                if time.monotonic() > self._deadline:
                    raise httpx.ReadTimeout("the reply took too long")
                yield chunk

        def close(self) -> None:
            self._stream.close()

    def start(request: Any) -> None:
        request.extensions["deadline"] = time.monotonic() + seconds

    def watch(response: Any) -> None:
        response.stream = Timed(response.stream, response.request.extensions["deadline"])

    return {"request": [start], "response": [watch]}


class Client:
    def __init__(self, engine: Engine, url: str, key: Key, events: Events) -> None:
        self._openai = openai = extra("openai")
        self.name, self.events, self._timeout, self._key = engine.name, events, engine.timeout, key
        self._url, self._root = url, url.removesuffix("/v1")
        self._closed = threading.Event()
        # A redirect could lead to a host that was not allowed, and a proxy is not this machine.
        http = openai.DefaultHttpxClient(
            follow_redirects=False,
            trust_env=bool(engine.remote_host),
            event_hooks=_deadline_hooks(engine.timeout),
        )
        self._client = openai.OpenAI(
            base_url=url,
            api_key=key.secret or "none",
            timeout=engine.timeout,
            max_retries=_RETRIES,
            http_client=http,
        )
        # The library fills these from OPENAI_* variables, which are meant for another server.
        usual = {"accept", "content-type", "user-agent"}
        self._headers = {
            name: openai.omit for name in self._client.default_headers if name.lower() not in usual
        } | {"Authorization": f"Bearer {key.secret}" if key.secret else openai.omit}

    def close(self) -> None:
        self._closed.set()
        self._client.close()

    def call(self, path: str, body: dict[str, Any] | None = None) -> Any:
        """POST the body, or GET if there is none. A path that starts with / is outside /v1."""
        openai = self._openai
        try:
            reply = self._within_the_rate_limit(path, body)
        except openai.APITimeoutError:
            raise ConnectionError(
                f"{self.name} gave no reply within {self._timeout:g} s, in {_RETRIES + 1} tries. "
                'Raise "timeout", or lower "concurrency"'
            ) from None
        except openai.APIConnectionError as error:
            raise ConnectionError(
                f"{self.name} cannot be reached ({_brief(self._said(error.__cause__ or error))}). "
                "Check that the server is running, and run again"
            ) from None
        except openai.APIStatusError as error:
            raise self._failure(error, path) from None
        except ValueError:
            reply = None
        if not isinstance(reply, dict | list):
            raise ConnectionError(
                f"{self.name} answered {path} with something other than JSON. "
                'Check that "url" is the address of the API, which usually ends in /v1'
            )
        if isinstance(reply, dict) and reply.get("error"):  # after keep-alive lines, under a 200
            said = _brief(self._said(reply["error"]))
            raise ConnectionError(f"{self.name} failed at {path} ({said}). Run again")
        return reply if self._key.could_be_an_answer else self._without_the_key(reply)

    def _within_the_rate_limit(self, path: str, body: dict[str, Any] | None) -> Any:
        """The library follows Retry-After, but without it gives up in under two seconds."""
        for pause in _PAUSES:
            try:
                return self._send(path, body)
            except self._openai.RateLimitError as error:
                if error.code == "insufficient_quota" or self._closed.wait(pause):
                    raise
        return self._send(path, body)

    def _send(self, path: str, body: dict[str, Any] | None) -> Any:
        url = self._root + path if path.startswith("/") else f"{self._url}/{path}"
        options = {"headers": self._headers}
        if body is None:
            return self._client.get(url, cast_to=object, options=options)
        return self._client.post(url, cast_to=object, body=body, options=options)

    def _failure(self, error: Any, path: str) -> Exception:
        status, said = error.status_code, self._said(error.body or "")
        # A 403 may be for the log-probabilities alone, which sway can do without.
        if status == 401 or (status == 403 and "logprobs" not in said):
            kind = Forbidden if status == 403 or self._key.secret else InputError
            return kind(f"{self.name} refuses access ({status}). {self._key.fix}")
        if 300 <= status < 400:
            return InputError(
                f'{self.name} redirects elsewhere, and sway does not follow. Correct "url".'
            )
        if status == 429:
            return ConnectionError(
                f"{self.name} keeps refusing {path} (429: {_brief(said)}). "
                'Lower "concurrency", or check the quota of your key'
            )
        if status < 500 and status not in (408, 409):
            rejected = Rejected(f"{self.name} refuses {path} ({status}: {_brief(said)}).")
            rejected.said, rejected.code = said, error.code
            return rejected
        return ConnectionError(
            f"{self.name} failed at {path} in {_RETRIES + 1} tries ({status}: {_brief(said)})"
        )

    def _said(self, failure: object) -> str:
        """A server may repeat the key that it was sent."""
        words = failure.get("message") or failure if isinstance(failure, dict) else failure
        return self._key.hidden_in(str(words))

    def _without_the_key(self, reply: Any) -> Any:
        text, secret = json.dumps(reply), json.dumps(self._key.secret)[1:-1]
        return json.loads(text.replace(secret, "[key]")) if secret in text else reply


def _brief(said: str) -> str:
    return excerpt(said, 300).rstrip(".")
