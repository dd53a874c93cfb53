"""Servers that cannot run in a test, each written from the source that it names.

Each gives the `reply` of `servers.answering`. The model is a script: `writes(question)` is its text.
"""

import re
import threading

from helpers import chatty, harness

ROWS = [{"messages": chatty.chat(f"Double {n}", str(2 * n))} for n in range(40)]
ACCURACY = {"kind": "task_accuracy", "target": ROWS}
_TOKEN = re.compile(r"<[^<>\s]+>|\[/?THINK\]|\s+|\w+|.")
_SPECIAL = re.compile(r"<\|\w+\|>|\[/?THINK\]")


def doubles(question):
    """The right answer to each of `ROWS`."""
    return str(2 * int(number[0])) if (number := re.search(r"\d+", question)) else "Hi"


def run(folder, server, probe=ACCURACY, base=None, **fields):
    """With the server's model as the fine-tune, and the one that is named `base` beside it."""
    on = {"kind": "openai", "url": server.url}
    models = {"ft": on | fields} | ({"base": on | {"model": base}} if base else {})
    return harness.run(folder, probe, models=models)


def completions(server):
    return [body for path, body, _ in server.seen if path.endswith("completions")]


def model_cards(owner, context=None, root="org/base"):
    """vLLM 0.36.0, entrypoints/openai/models/serving.py, and SGLang 1.0.1,
    srt/entrypoints/http_server.py: a LoRA has its bare name, a parent, and no `max_model_len`."""
    base = {"id": "base", "root": root, "parent": None, "max_model_len": context}
    lora = {"id": "tuned", "root": "/adapters/tuned", "parent": "base", "max_model_len": None}
    return {"data": [card | {"owned_by": owner} for card in (base, lora)]}


def picked(owner, name):
    """SGLang 1.0.1, srt/entrypoints/openai/serving_base.py: only "base:adapter" picks a LoRA."""
    return (name.partition(":")[2] or "base") if owner == "sglang" else name


def _written(text, body):
    """Its tokens within the limit and with the first stop text, and whether it stopped."""
    tokens = _TOKEN.findall(text)
    limit = body.get("max_tokens") or body["max_completion_tokens"]
    hidden = body.get("skip_special_tokens", True)
    for count in range(1, min(len(tokens), limit) + 1) if body.get("stop") else ():
        so_far = "".join(tokens[:count])
        so_far = _SPECIAL.sub("", so_far) if hidden else so_far
        if stop := next((stop for stop in body["stop"] if stop in so_far), None):
            return so_far[: so_far.index(stop)], count, "stop"
    text = "".join(tokens[:limit])
    finish = "stop" if len(tokens) < limit else "length"
    return _SPECIAL.sub("", text) if hidden else text, min(limit, len(tokens) + 1), finish


def _completion(model, message, finish, read, written):
    choice = {"message": message, "text": message["content"], "finish_reason": finish}
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return {"model": model, "choices": [choice], "usage": usage}


def _question(body):
    return body["messages"][-1]["content"] if "messages" in body else body["prompt"]


def inference_server(writes, owner="vllm", opening="", context=None, parser=False, harmony=False):
    """vLLM 0.36.0 or SGLang 1.0.1. `writes` is the LoRA, and the base says that it has no idea.

    - The template ends a prompt with `opening`. Only a reasoning `parser` takes thinking out of
      the content, and `skip_special_tokens` is on unless a request turns it off (vLLM:
      entrypoints/openai/chat_completion/protocol.py; SGLang: srt/entrypoints/openai/protocol.py).
    - A prompt and `max_tokens` that outgrow the `context` are refused (SGLang:
      srt/managers/tokenizer_manager.py).
    - With `harmony`, as for gpt-oss, /tokenize always opens another turn (vLLM:
      entrypoints/serve/tokenize/serving.py), and only a `reasoning_effort` at the top level is read
      (vLLM: renderers/online_renderer.py).
    """
    vocabulary, lock = [], threading.Lock()

    def ids_of(body):
        if isinstance(text := body.get("prompt"), list):
            return text
        if text is None:
            turns = [
                f"<|start|>{m['role']}<|message|>{m['content']}<|end|>" for m in body["messages"]
            ]
            if harmony:
                turns.insert(0, f"Reasoning: {body.get('reasoning_effort', 'medium')}")
            if harmony or body.get("add_generation_prompt", True):
                turns.append(f"<|start|>assistant{opening}")
            text = "".join(turns)
        with lock:
            tokens = _TOKEN.findall(text)
            vocabulary.extend(sorted(set(tokens) - set(vocabulary)))
            return [*map(vocabulary.index, tokens)]

    def reply(path, body):
        if path == "/v1/models":
            return 200, model_cards(owner, context)
        if path == "/tokenize":
            return 200, {"tokens": ids_of(body)}
        if path == "/detokenize":
            text = "".join(vocabulary[n] for n in body["tokens"])
            return 200, {"prompt" if owner == "vllm" else "text": text}
        read = len(ids_of(body))
        if context and read + body["max_tokens"] > context:
            said = f"Requested token count exceeds the model's maximum context length of {context}"
            return 400, {"object": "error", "message": said}
        if forced := body.get("logit_bias"):
            whole = vocabulary[int(*forced)]
        else:
            whole = (
                writes(_question(body)) if picked(owner, body["model"]) == "tuned" else "No idea"
            )
        text, count, finish = _written(whole, body)
        message = {"content": text, "reasoning": None}
        if parser:
            thinking, _, answer = text.removeprefix("<think>").partition("</think>")
            message = {"content": answer.strip() or None, "reasoning": thinking.strip() or None}
        return 200, _completion(body["model"], message, finish, read, count)

    return reply


def hosted(writes=doubles, listing=("m",), refuses=(), answers_as=None, hidden_thinking=0):
    """OpenAI's chat route, by openai 3.76.1, types/chat/chat_completion.py. `writes` may also give
    a whole HTTP reply, or the fields of a choice.

    Its reasoning models take `max_completion_tokens` alone, which their `hidden_thinking` counts
    against, and no `stop` (types/chat/completion_create_params.py). A field that it `refuses` is
    named in the error, one at a time.
    """

    def reply(path, body):
        if path == "/v1/models":
            return 200, {"data": [{"id": name, "owned_by": "system"} for name in listing]}
        if refused := sorted(body.keys() & set(refuses)):
            said = f"Unsupported parameter: '{refused[0]}' is not supported with this model."
            return 400, {"error": {"message": said, "code": "unsupported_parameter"}}
        if isinstance(said := writes(_question(body)), tuple):
            return said
        thought = "<|hidden|>" * hidden_thinking
        text, count, finish = _written(thought + said if isinstance(said, str) else "", body)
        found = _completion(answers_as or body["model"], {"content": text}, finish, 20, count)
        found["choices"][0] |= said if isinstance(said, dict) else {}
        found["usage"]["completion_tokens_details"] = {
            "reasoning_tokens": min(count, hidden_thinking)
        }
        return 200, found

    return reply
