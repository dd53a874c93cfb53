"""Ollama, by its own API. Its OpenAI routes wrap a plain prompt in the chat template, drop the
template's variables and cut a long prompt, and say nothing of it."""

import ast
import json
import re
from typing import Any, ClassVar

from packaging.version import Version

from sway.errors import InputError, listing, quoted
from sway.models.engines.client import Client, Forbidden, Rejected
from sway.models.engines.listing import Listing
from sway.models.engines.server import Server

_OLDEST = Version("0.12.6")
"""Earlier ones ignore `truncate`."""
_OPTIONS = ("temperature", "top_p", "frequency_penalty", "presence_penalty", "seed")
_STOP = re.compile(r'^stop +(".*")$', re.MULTILINE)


class Ollama(Server):
    samplers: ClassVar = {"top_k": 0, "min_p": 0, "repeat_penalty": 1}

    @staticmethod
    def serves(client: Client, listed: Listing) -> bool:
        """Each of its names has a tag, so other servers are seldom asked for its version."""
        if not listed.offered or not all(":" in name for name in listed.offered):
            return False
        try:
            version = Version(client.call("/api/version")["version"].partition("-")[0])
        except (Rejected, Forbidden, ConnectionError, LookupError):
            if all(entry.get("owned_by") != "library" for entry in listed.offered.values()):
                return False
            raise InputError(
                f"{client.name} is an Ollama whose own routes cannot be reached, and its OpenAI "
                "routes change prompts without saying so. Let /api through to it."
            ) from None
        if Version("0") < version < _OLDEST:  # a build from source is 0.0.0
            raise InputError(
                f"{client.name} is Ollama {version}, which cuts long prompts without saying so. "
                f"Update it to {_OLDEST} or later."
            )
        return True

    def __init__(self, client: Client, listed: Listing, slots: int) -> None:
        super().__init__(client, listed, slots)
        shown = client.call("/api/show", {"model": self.model})
        # This names the weights by their hash, and gives its parameters in any order.
        self.identity = sorted((shown.get("modelfile") or "").splitlines())
        self._stops = [*map(ast.literal_eval, _STOP.findall(shown.get("parameters") or ""))]
        self._can_think = "thinking" in (shown.get("capabilities") or ())

    def post(self, body: dict[str, Any]) -> Any:
        """From OpenAI's format and back."""
        options = {name: body[name] for name in (*_OPTIONS, *self.samplers) if name in body}
        options["num_predict"] = body["max_tokens"]
        if "stop" in body:  # these take the place of the Modelfile's
            options["stop"] = [*self._stops, *body["stop"]]
        asked = {"model": body["model"], "options": options}
        asked |= {"stream": False, "truncate": False, "shift": False}
        if body.get("logprobs"):
            asked |= {"logprobs": True, "top_logprobs": body.get("top_logprobs", 1)}
        if "messages" in body:
            asked |= {"messages": _turns(body["messages"]), "tools": body.get("tools")}
            asked["think"] = self._think(body.get("chat_template_kwargs", {}))
            reply = self.client.call("/api/chat", asked)
            message = _message(reply["message"])
        else:
            reply = self.client.call(
                "/api/generate", asked | {"prompt": body["prompt"], "raw": True}
            )
            message = _message(reply | {"content": reply["response"]})
        choice = {
            "message": message,
            "finish_reason": reply.get("done_reason"),
            "logprobs": {"content": reply.get("logprobs")},
        }
        usage = {
            "prompt_tokens": reply.get("prompt_eval_count"),
            "completion_tokens": reply.get("eval_count"),
        }
        return {"model": reply["model"], "choices": [choice], "usage": usage}

    def _think(self, variables: dict[str, Any]) -> bool | str | None:
        """All that Ollama has in the place of a template's variables."""
        known = {"enable_thinking", "reasoning_effort"} if self._can_think else set()
        if unknown := sorted(variables.keys() - known):
            raise InputError(
                f"{self.client.name}: Ollama cannot give {listing(map(quoted, unknown))} to this "
                'model\'s template. Remove it from "chat_template_kwargs", or run the GGUF file '
                'with "kind: gguf".'
            )
        enabled = variables.get("enable_thinking")
        return False if enabled is False else variables.get("reasoning_effort", enabled)


def _turns(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Its templates know a result by the name of the tool, and not by the id of the call."""
    turns, tools = [], {}
    for message in messages:
        calls = []
        for call in message.get("tool_calls", ()):
            own = call["function"]
            tools[call["id"]] = own["name"]
            calls.append(call | {"function": own | {"arguments": json.loads(own["arguments"])}})
        thinking = message.get("thinking") or message.get("reasoning_content")
        tool = message.get("name") or tools.get(message.get("tool_call_id"))
        turns.append(message | {"tool_calls": calls, "thinking": thinking, "tool_name": tool})
    return turns


def _message(said: dict[str, Any]) -> dict[str, Any]:
    calls = [
        {"function": own | {"arguments": json.dumps(own["arguments"], ensure_ascii=False)}}
        for own in (call["function"] for call in said.get("tool_calls") or ())
    ]
    return {"content": said["content"], "reasoning": said.get("thinking"), "tool_calls": calls}
