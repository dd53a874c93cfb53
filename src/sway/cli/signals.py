"""Signals stop the work, but not the saving of what is done."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_ECHO_SECONDS = 1.0
"""A terminal, a shell and a launcher may each pass on the same signal."""
_INSISTING = 3


class Stopped(KeyboardInterrupt):
    """Raised by SIGINT, SIGTERM and SIGHUP alike."""


@dataclass
class Signals:
    first: int | None = None
    _stops: bool = False
    _count: int = 0
    _last: float = -_ECHO_SECONDS

    @property
    def codes(self) -> list[int]:
        """The exit code, if there was a signal."""
        return [128 + self.first] if self.first else []

    @contextmanager
    def stopping(self) -> Iterator[None]:
        """Work that a signal ends at once, by raising Stopped."""
        try:
            self._stops = True
            if self.first:
                raise Stopped
            yield
        finally:
            self._stops = False

    def handle(self, number: int, frame: object) -> None:
        self.first = self.first or number
        if time.monotonic() - self._last < _ECHO_SECONDS:
            return
        self._last, self._count = time.monotonic(), self._count + 1
        if self._stops:
            raise Stopped
        if self._count >= _INSISTING:  # a write can block for ever, as on a pipe that nobody reads
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)


@contextmanager
def held_signals() -> Iterator[Signals]:
    signals, numbers = Signals(), [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, signals.handle) for number in numbers}
    try:
        yield signals
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
