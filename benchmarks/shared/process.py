"""Time and peak memory of a whole process, for the benchmarks."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

SWAY = str(Path(sys.executable).with_name("sway"))


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_gb: float
    cpu_seconds: float


def run_cold(command: list[str], exit_code: int = 0) -> Usage:
    """Run with an empty home and cache. Only the downloaded models are already there."""
    with tempfile.TemporaryDirectory() as home:
        return run_in(home, command, exit_code)


def run_in(home: str, command: list[str], exit_code: int = 0) -> Usage:
    """Run with this folder as the home and cache."""
    models = os.environ.get("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
    own = {"HOME": home, "XDG_CACHE_HOME": home, "SWAY_CACHE_DIR": home, "HF_HOME": models}
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        child = subprocess.Popen(command, env=os.environ | own, stdout=output, stderr=output)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode != exit_code:
            output.seek(0)
            sys.exit(f"{' '.join(command)} exited {child.returncode}:\n{output.read()}")
    peak_gb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return Usage(seconds, peak_gb, usage.ru_utime + usage.ru_stime)
