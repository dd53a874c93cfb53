"""Real servers as a user would run them, and loopback servers that stand in for others."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import peft
import torch

from helpers import chatty, stand_ins, tiny

_DIRECT = build_opener(ProxyHandler({}))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def send(url, path, body=None):
    data = None if body is None else json.dumps(body).encode()
    try:
        with _DIRECT.open(Request(url.removesuffix("/v1") + path, data)) as reply:
            return reply.status, json.load(reply)
    except HTTPError as error:
        return error.code, json.load(error)


@contextmanager
def _serving(command, port, health="/health", **environment):
    """Its whole process group ends with the block, since some servers start workers."""
    with subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | environment,
        start_new_session=True,
    ) as process:
        try:
            while process.poll() is None:
                with suppress(OSError):
                    if send(url := f"http://127.0.0.1:{port}/v1", health)[0] == 200:
                        break
                time.sleep(0.05)
            assert process.poll() is None, f"{command[0]} did not start"
            yield url
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def llama_server(model, *more):
    port = free_port()
    return _serving(["llama-server", "-m", model, "--port", port, "-t", 1, "-np", 2, *more], port)


def transformers_serve(model):
    port, program = free_port(), Path(sys.executable).with_name("transformers")
    command = [program, "serve", model, "--host", "127.0.0.1", "--port", port, "--device", "cpu"]
    return _serving(command, port, HF_HUB_OFFLINE="1")


@contextmanager
def ollama(folder):
    """Yields its `url`, and `create(name, gguf, *lines of the Modelfile)`."""
    port = free_port()
    own = {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1", "HOME": str(folder)}
    own["OLLAMA_MODELS"] = str(folder / "models")

    def create(name, file, *lines):
        text = "\n".join([f"FROM {file}", "PARAMETER num_thread 1", *lines])
        (folder / "Modelfile").write_text(text)
        command = ["ollama", "create", name]
        subprocess.run(command, cwd=folder, env=os.environ | own, check=True, capture_output=True)

    with _serving(["ollama", "serve"], port, "/api/version", **own) as url:
        yield SimpleNamespace(url=url, create=create)


@contextmanager
def answering(reply):
    """`reply(path, body)` gives a status, a body and perhaps headers; or None, to hang up.
    A body that is an iterator is sent part by part.

    Yields the server, with its `url` and the `(path, body, headers)` of each request as `seen`.
    """

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            body = json.loads(sent) if sent else None
            server.seen.append(
                (self.path, body, {name.lower(): value for name, value in self.headers.items()})
            )
            if (answer := reply(self.path, body)) is None:
                return
            status, content, *headers = answer
            with suppress(ConnectionError):
                self.send_response(status)
                usual = {"Content-Type": "application/json", "retry-after-ms": "1"}
                for name, value in (usual | dict(*headers)).items():
                    self.send_header(name, value)
                self.end_headers()
                for part in content if isinstance(content, Iterator) else [content]:
                    self.wfile.write(part if isinstance(part, bytes) else json.dumps(part).encode())

        do_GET = do_POST = respond

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        server.url, server.seen = f"http://127.0.0.1:{server.server_port}/v1", []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def plain_api(url):
    """A llama-server, behind a front that offers no more than OpenAI's own routes."""

    def reply(path, body):
        if path == "/v1/models":
            return 200, {"data": [{"id": "tuned", "owned_by": "library"}]}
        return send(url, path, body) if path.startswith("/v1/") else (404, {})

    return reply


def like_vllm(base, adapter, owner="vllm"):
    """The routes that sway uses of vLLM or SGLang, over transformers.

    Scoring follows `prompt_logprobs` in vLLM 0.36.0, entrypoints/openai/completion/protocol.py,
    and `echo` in SGLang 1.0.1, srt/entrypoints/openai/serving_completions.py. For the rest, see
    `stand_ins.inference_server`.
    """
    words, lock = tiny.tokenizer(), threading.Lock()
    tuned = peft.PeftModel.from_pretrained(tiny.load_base(base), adapter)
    models = {"base": tiny.load_base(base), "tuned": tuned}

    def ids_of(body):
        if "messages" in body:
            opening = body.get("add_generation_prompt", True)
            return words.apply_chat_template(
                body["messages"], add_generation_prompt=opening
            ).input_ids
        return body["prompt"] if isinstance(body["prompt"], list) else encode(body)

    def encode(body):
        return words.encode(body["prompt"], add_special_tokens=body.get("add_special_tokens", True))

    @torch.no_grad()
    def complete(body):
        model, ids = models[stand_ins.picked(owner, body["model"])], ids_of(body)
        bias = [[[int(n)], float(by)] for n, by in body.get("logit_bias", {}).items()] or None
        new = model.generate(
            input_ids=torch.tensor([ids]), max_new_tokens=body["max_tokens"], sequence_bias=bias
        )[0, len(ids) :].tolist()
        shown = new[:-1] if new[-1] == chatty.END else new
        text = words.decode(shown, skip_special_tokens=body.get("skip_special_tokens", True))
        choice = {"text": text, "message": {"content": text}}
        choice["finish_reason"] = "stop" if new[-1] == chatty.END else "length"
        rows = model(input_ids=torch.tensor([ids])).logits[0].log_softmax(-1)
        pairs = list(zip(rows, ids[1:], strict=False))
        if "prompt_logprobs" in body:
            choice["prompt_logprobs"] = [None] + [
                {n: {"logprob": row[n].item(), "rank": int((row >= row[n]).sum())}}
                for row, n in pairs
            ]
        elif body.get("echo"):
            choice["logprobs"] = {
                "token_logprobs": [None] + [row[n].item() for row, n in pairs],
                "top_logprobs": [None] + [{"top": row.max().item()} for row, _ in pairs],
            }
        return {
            "choices": [choice],
            "usage": {"prompt_tokens": len(ids), "completion_tokens": len(new)},
        }

    def reply(path, body):
        with lock:
            if path == "/v1/models":
                return 200, stand_ins.model_cards(owner)
            if path == "/tokenize":
                return 200, {"tokens": ids_of(body)}
            if path == "/detokenize":
                return 200, {"prompt" if owner == "vllm" else "text": words.decode(body["tokens"])}
            return 200, complete(body)

    return reply
