"""Standard output and error that cannot end a run, nor give a CI runner a command."""

import errno
import io
import os
import sys
from typing import Any

from sway.results.text import no_ci_commands

_NO_READER = (errno.EPIPE, errno.EIO, errno.ECONNRESET)
"""As after `| head`, or once the terminal is closed."""


class Unfailing(io.FileIO):
    failure: OSError | None = None
    """Why text that somebody wanted was lost, as on a full disk."""

    def write(self, data: Any, /) -> int:
        # Only here is it known where a line starts, since a terminal's text is wrapped to fit.
        text = no_ci_commands(bytes(data).decode(errors="surrogateescape"))
        rest = text.encode(errors="surrogateescape")
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = self.failure or (None if error.errno in _NO_READER else error)
        return len(data)


def protect(name: str) -> Unfailing | None:
    """Replace `sys.stdout` or `sys.stderr`. A character that the locale lacks prints as `?`."""
    old = getattr(sys, name)
    if old is None:  # closed by the shell
        raw = Unfailing(os.devnull, "w")
    elif isinstance(
        file := getattr(buffer := getattr(old, "buffer", None), "raw", buffer), io.FileIO
    ):
        raw = Unfailing(file.fileno(), "w", closefd=False)
    else:  # a Windows console, or a test's capture
        return None
    new = io.TextIOWrapper(
        io.BufferedWriter(raw), old and old.encoding, "replace", line_buffering=True
    )
    setattr(sys, name, new)
    return raw
