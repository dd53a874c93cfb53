"""Work in steps that are each done once, so a run resumes and several copies can share it."""

import argparse
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from sway import Report, load_suite
from sway.files import write_atomically
from sway.models.protocol import Resident
from sway.runner.run import RunOptions, SuiteRun

MODELS = {
    "pythia": "EleutherAI/pythia-70m-deduped",
    "smol": "HuggingFaceTB/SmolLM2-135M-Instruct",
}


class Steps:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self._resident = Resident(keep_base_passes=True)

    def result(self, name: str) -> Any:
        """None if the step has not been done."""
        file = self.folder / name / "result.json"
        return json.loads(file.read_bytes()) if file.exists() else None

    def do(self, name: str, work: Callable[..., Any], *arguments: Any) -> None:
        """`work` takes a folder of its own first, and returns something that JSON can hold."""
        folder, started = self.folder / name, time.perf_counter()
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(folder / "lock", timeout=0):
                if self.result(name) is None:
                    found = work(folder, *arguments)
                    write_atomically(folder / "result.json", json.dumps(found).encode())
                    print(f"{name}: {time.perf_counter() - started:.0f} s", file=sys.stderr)
        except Timeout:
            return

    def run(
        self,
        folder: Path,
        adapter: Path,
        probes: dict[str, Any],
        seed: int = 0,
        artifacts: Path | None = None,
    ) -> Report:
        """As `sway sweep` runs a suite file: the base stays loaded from one adapter to the next."""
        suite = {
            "models": {"ft": {"adapter": str(adapter), "dtype": "fp32"}},
            "defaults": {"seed": seed},
            "suite": [{"name": kind, "kind": kind, **fields} for kind, fields in probes.items()],
        }
        (folder / "suite.yaml").write_text(json.dumps(suite))
        options = RunOptions(resident=self._resident, artifacts=artifacts, cache=False, debug=True)
        return SuiteRun(load_suite(folder / "suite.yaml"), options).execute()


def parser_for(description: str, work: str) -> argparse.ArgumentParser:
    """Benchmarks that use the same adapters have the same `work` folder, and train them once."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, metavar="DATA", help="the folder of public data sets")
    parser.add_argument(
        "--work",
        type=Path,
        default=Path("build", work),
        help="finished steps are kept here, so a stopped run resumes; empty it if sway changes",
    )
    return parser


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    return "\n".join(lines) + "\n"
