"""A second process, for a library's work on a model's answer, which may never end.

An alarm works only in the main thread and cannot stop C code. A process can always be stopped.
This is no sandbox: it runs sway's own functions, and never a model's code.
"""

import importlib
import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from typing import Any

from sway.errors import InputError, first_line

MEMORY_BYTES = 2**31
"""Far more than comparing two answers takes, and little beside a model."""


class OverLimit(Exception):
    """The message reads on from "it"."""


class Worker:
    """Calls the functions of one module. It starts at the first call, and again after a limit."""

    def __init__(self, module: str) -> None:
        self._module = module
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def call(self, seconds: float, function: str, *arguments: object) -> Any:
        """The seconds are of processor time, so a busy machine changes no score."""
        with self._lock:
            process = self._process = self._process or self._start()
            assert process.stdin
            assert process.stdout
            try:
                process.stdin.write(pickle.dumps((seconds, function, arguments)))
                process.stdin.flush()
                result, error = pickle.load(process.stdout)
            except (EOFError, BrokenPipeError):
                status = process.wait()
                self._stop()
                if status == -signal.SIGPROF:
                    raise OverLimit(f"takes more than {seconds:g} s") from None
                raise RuntimeError(f"the process for {self._module} ended with {status}") from None
            except BaseException:  # its late reply would be taken for that to the next call
                self._stop()
                raise
        if error:
            raise error
        return result

    def _start(self) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as own; own.serve({self._module!r})"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for sway to handle
        )
        self._end = weakref.finalize(self, _end, process)
        return process

    def _stop(self) -> None:
        self._process = None
        self._end()


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), process:
        process.kill()


def serve(name: str) -> None:
    """The worker's own side, until its caller goes."""
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    module = importlib.import_module(name)
    if sys.platform == "linux":  # macOS refuses this limit
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        seconds, function, arguments = pickle.load(sys.stdin.buffer)
        signal.setitimer(signal.ITIMER_PROF, seconds)  # with no handler, it ends the process
        reply: tuple[Any, Exception | None]
        try:
            reply = getattr(module, function)(*arguments), None
        except MemoryError:
            reply = None, OverLimit("takes too much memory")
        except (InputError, OverLimit) as error:
            reply = None, error
        except Exception as error:
            reply = None, ValueError(first_line(error))
        signal.setitimer(signal.ITIMER_PROF, 0)
        replies.write(pickle.dumps(reply))
        replies.flush()
