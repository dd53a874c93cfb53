"""What a new user is told: by `gate` on the suite that `init` writes, and by `check`."""

import os
import subprocess
from pathlib import Path
from typing import Any

from benchmarks.shared.process import SWAY
from sway import Report

_CAUSE_OF_KIND = {"spillover": "spillover", "forgetting": "forgetting"}


def _sway(folder: Path, cache: Path, *arguments: object) -> subprocess.CompletedProcess[str]:
    command, own = [SWAY, *map(str, arguments)], {"SWAY_CACHE_DIR": str(cache)}
    done = subprocess.run(
        command, cwd=folder, env=os.environ | own, capture_output=True, text=True, check=False
    )
    (folder / f"{arguments[0]}.txt").write_text(done.stdout + done.stderr, encoding="utf-8")
    return done


def gate(folder: Path, cache: Path, made: Path, *, general: bool) -> dict[str, Any]:
    (folder / "suite.yaml").unlink(missing_ok=True)
    files = ("--data", made / "heldout.jsonl", "--train", made / "train.jsonl")
    purpose = () if general else ("--single-purpose",)
    done = _sway(folder, cache, "init", made / "model", *files, *purpose)
    if not done.returncode:
        done = _sway(folder, cache, "gate", "suite.yaml", "--json", "report.json")
    if done.returncode == 2:
        return {"passes": False, "cause": "refused" if "compiled" in done.stderr else None}
    return _said(Report.load(folder / "report.json").probes)


def check_export(folder: Path, cache: Path, original: Path, export: Path) -> dict[str, Any]:
    given = (original / "model", "--data", original / "heldout.jsonl", "--export", export)
    _sway(folder, cache, "check", *given, "--single-purpose", "--json", "report.json")
    return _said([Report.load(folder / "report.json")["shipped"]])


def _said(results: list[Any]) -> dict[str, Any]:
    """The cause is the first that a fail names, from the top of the report, or else a warn."""
    unmet = [result for result in results if result.verdict != "pass"]
    causes = (
        result.evidence.get("cause")
        or (result.verdict == "fail" and _CAUSE_OF_KIND.get(result.kind))
        for result in sorted(unmet, key=lambda result: result.verdict != "fail")
    )
    return {
        "passes": not unmet,
        "cause": next(filter(None, causes), None),
        "unmet": {result.kind: result.verdict for result in unmet},
    }
