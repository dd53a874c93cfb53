"""Starting llama-server on a GGUF file, for as long as a block lasts."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import IO

from sway.errors import InputError
from sway.events import Events
from sway.models.engines.client import Client
from sway.models.engines.keys import KEY_VARIABLE, Key
from sway.results.text import excerpt
from sway.suite.engines import Engine

_LOOPBACK = "127.0.0.1"
_PASSED_ON = ("LLAMA_ARG_N_GPU_LAYERS", "LLAMA_ARG_DEVICE", "LLAMA_ARG_THREADS")
"""The other LLAMA_* variables could load another model, template or adapter."""


def llama_server() -> str:
    if found := shutil.which("llama-server"):
        return found
    raise InputError(
        "A GGUF file is run by llama.cpp's llama-server, which is not on the PATH. Install it "
        'with "conda install -c conda-forge llama.cpp" or "brew install llama.cpp".'
    )


@contextmanager
def serving(engine: Engine, events: Events) -> Iterator[Client]:
    """It takes only a key of its own, so nobody else can use it and no other server pass for it."""
    with socket.socket() as probe:
        probe.bind((_LOOPBACK, 0))
        port = probe.getsockname()[1]
    key = secrets.token_hex()
    environment = {
        name: value
        for name, value in os.environ.items()
        if name in _PASSED_ON or not name.startswith(("LLAMA_", KEY_VARIABLE))
    }
    supervisor = [sys.executable, "-I", str(Path(__file__).with_name("supervisor.py"))]
    with (
        closing(Client(engine, f"http://{_LOOPBACK}:{port}/v1", Key(key), events)) as client,
        tempfile.TemporaryFile("a+b") as log,
        subprocess.Popen(
            [*supervisor, llama_server(), *_arguments(engine, port)],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=environment | {"LLAMA_API_KEY": key},
            start_new_session=True,
        ) as process,
    ):
        deadline = time.monotonic() + max(engine.timeout, 300)
        while not _is_ready(port):
            if process.poll() is not None:
                raise InputError(
                    f"{engine.name}: llama-server could not load it ({_complaint(log)}). "
                    "Convert it again, or update llama.cpp."
                )
            if time.monotonic() > deadline:
                raise ConnectionError(f'{engine.name} takes too long to load. Raise "timeout"')
            time.sleep(0.05)
        yield client


def _arguments(engine: Engine, port: int) -> list[str]:
    slots = engine.concurrency
    arguments = ["--model", str(engine.path), "--host", _LOOPBACK, "--port", str(port), "--jinja"]
    arguments += ["--parallel", str(slots), "--ctx-size", str(slots * engine.context)]
    arguments += ["--cache-ram", "0", "--no-prefill-assistant"]
    if engine.adapter:  # read as a row of CSV
        arguments += ["--lora", '"{}"'.format(engine.adapter.replace('"', '""'))]
    if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        arguments += ["--threads", threads]
    return arguments


def _is_ready(port: int) -> bool:
    with suppress(OSError, HTTPException), closing(HTTPConnection(_LOOPBACK, port, 5)) as link:
        link.request("GET", "/health")
        return link.getresponse().status == 200
    return False


def _complaint(log: IO[bytes]) -> str:
    log.seek(0)
    lines = log.read().decode(errors="replace").strip().splitlines() or ["it said nothing"]
    errors = (line for line in lines if "error" in line.lower() or "failed" in line.lower())
    return excerpt(next(errors, lines[-1]), 300)
