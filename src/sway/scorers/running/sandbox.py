"""Runs a program and its tests in bubblewrap, where it sees Python and nothing else."""

import json
import platform
import secrets
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from sway.errors import InputError
from sway.scorers.running import seccomp

FILE_BYTES = 2**24
"""The most that a program may print, or write to one file."""
_SCRATCH_BYTES = 4 * FILE_BYTES
_WAITING = 3
"""A program that only waits uses no processor time. It is stopped after so many times its limit."""
_STARTING_SECONDS = 2
_LIBRARIES = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache")
_ENVIRONMENT = {"HOME": "/tmp", "LANG": "C.UTF-8", "PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1"}
_HARNESS = Path(__file__).with_name("harness.py")
_INSTALL = (
    "Install bubblewrap 0.7 or newer (apt install bubblewrap, or from conda-forge) on Linux with "
    'user namespaces allowed. Or choose a "match" that runs nothing, such as syntax.'
)


@dataclass(frozen=True)
class Limits:
    seconds: int = 10
    """Of processor time, so that a busy machine changes no score."""
    megabytes: int = 1024


class Outcome(NamedTuple):
    passed: bool | None
    """None if the fault lies with the tests or with what is installed."""
    reason: str = ""


def check() -> None:
    """Raises InputError unless there is a sandbox that works."""
    if not (outcome := run([], "assert True", Limits())).passed:
        raise _no_sandbox(f"a trial run failed: {outcome.reason}")


def run(sources: Sequence[str], tests: str, limits: Limits) -> Outcome:
    """A pass is a line that holds a secret, which is written after the last test has returned."""
    command, secret = _command(), secrets.token_hex(16)
    job = {"sources": sources, "tests": tests, "secret": secret, "packages": _packages()}
    with tempfile.TemporaryFile() as rules, tempfile.TemporaryFile() as report:
        rules.write(seccomp.program(platform.machine()))
        rules.seek(0)
        try:
            status = subprocess.run(
                [command[0], "--seccomp", str(rules.fileno()), *command[1:]],
                input=json.dumps(job | asdict(limits) | {"file_bytes": FILE_BYTES}).encode(),
                stdout=report,
                stderr=report,
                env=_ENVIRONMENT,
                pass_fds=[rules.fileno()],
                timeout=_WAITING * limits.seconds + _STARTING_SECONDS,
            ).returncode
        except subprocess.TimeoutExpired:
            status = 128 + signal.SIGKILL
        report.seek(0)
        written = report.read(FILE_BYTES).decode(errors="replace")
    before, started, after = written.partition("started\n")
    if not started:
        raise _no_sandbox(f"it did not start ({' '.join(before.split())[:200] or status})")
    if (at := after.find(secret)) >= 0:
        return Outcome(*json.loads(after[at + len(secret) :].partition("\n")[0]))
    if status == 128 + signal.SIGKILL:
        return Outcome(False, f"it takes more than {limits.seconds} s")
    return Outcome(False, f"it {'crashes' if status > 128 else 'exits'} before the tests end")


def installed() -> list[str]:
    """What a program can import, with versions."""
    packages = [found.name for folder in _packages() for found in Path(folder).glob("*.dist-info")]
    return [platform.python_version(), *sorted(packages)]


def _no_sandbox(cause: str) -> InputError:
    return InputError(f"a model's code runs only in a sandbox, and {cause}. {_INSTALL}")


def _packages() -> list[str]:
    return sorted({sysconfig.get_path(name) for name in ("purelib", "platlib")})


def _command() -> list[str]:
    if sys.platform != "linux" or platform.machine() not in seccomp.MACHINES:
        raise _no_sandbox(f"there is none for {platform.system()} on {platform.machine()}")
    if (bwrap := shutil.which("bwrap")) is None:
        raise _no_sandbox("bwrap is not on the PATH")
    python = str(Path(sys._base_executable).resolve())  # type: ignore[attr-defined]
    own = [str(Path(sys.base_prefix, name).resolve()) for name in ("lib", sys.platlibdir)]
    command = [bwrap, "--unshare-all", "--unshare-user", "--cap-drop", "ALL"]
    command += ["--die-with-parent", "--new-session", "--hostname", "sandbox"]
    command += ["--size", str(_SCRATCH_BYTES), "--tmpfs", "/tmp", "--chdir", "/tmp"]
    for path in dict.fromkeys([*_LIBRARIES, *own, *_packages(), python]):
        command += ["--ro-bind-try", path, path]
    command += ["--ro-bind", str(_HARNESS), "/harness.py", "--symlink", "/tmp/.null", "/dev/null"]
    return [*command, "--remount-ro", "/", python, "-SPB", "/harness.py"]
