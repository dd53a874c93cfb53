"""What a user is told: `sway init`, and then `sway gate`."""

import json
import os
import subprocess
import time
from pathlib import Path
from typing import Any

import yaml

import sway
from benchmarks.open_ended_zoo.models import Model, mixed, settled
from benchmarks.shared.process import SWAY
from benchmarks.shared.steps import Steps

_FINISHED = (0, 1, 2, 3)
"""Any other exit code means that sway was interrupted, which is no verdict."""


def commit_of(package: Path = Path(sway.__file__).parent) -> str:
    def git(*arguments: str) -> str:
        done = subprocess.run(["git", *arguments], cwd=package, capture_output=True, text=True)
        return done.stdout.strip()

    if not git("ls-files", ".") or git("status", "--porcelain", "."):
        raise SystemExit(
            f"{package} is not as it was committed, so no commit could be recorded with the "
            "verdicts. Commit your changes, or run from a `git worktree`."
        )
    return git("rev-parse", "--short=10", "HEAD")


def cpu_of_children() -> float:
    return os.times().children_user + os.times().children_system


def judge(steps: Steps, commit: str) -> None:
    """Models that sway has never seen come first."""
    for model in sorted(mixed(settled(steps)), key=lambda model: bool(verdicts(steps, model))):
        steps.do(f"verdicts/{commit}/{model.name}", gate, steps, model, commit)


def verdicts(steps: Steps, model: Model) -> list[dict[str, Any]]:
    """One for each commit that judged it, the earliest first."""
    files = steps.folder.glob(f"verdicts/*/{model.name}/result.json")
    return sorted((json.loads(file.read_bytes()) for file in files), key=lambda one: one["time"])


def gate(folder: Path, steps: Steps, model: Model, commit: str) -> dict[str, Any]:
    started, run = cpu_of_children(), model.run_folder(steps)
    suite, report = folder / "suite.yaml", folder / "out" / "report.json"
    for left_by_a_stopped_run in (suite, report):
        left_by_a_stopped_run.unlink(missing_ok=True)
    options = ["--data", run / "heldout.jsonl", "--train", run / "train.jsonl"]
    if not model.run.general:
        options.append("--single-purpose")
    code = _sway(folder, steps, "init", run / f"checkpoint-{model.step}", *options)
    if code == 0:
        if model.run.task == "grounded":
            _score_by_source(suite)
        code = _sway(folder, steps, "gate", suite.name, "--out", "out")
    probes = json.loads(report.read_bytes())["probes"] if report.exists() else []
    return {
        "commit": commit,
        "time": time.time(),
        "cpu_seconds": round(cpu_of_children() - started),
        "exit_code": code,
        **said(probes),
    }


def _sway(folder: Path, steps: Steps, *arguments: object) -> int:
    own = {"SWAY_CACHE_DIR": str(steps.folder / "cache")}
    with (folder / f"{arguments[0]}.txt").open("w") as output:
        command = [SWAY, *map(str, arguments)]
        code = subprocess.call(
            command, cwd=folder, env=os.environ | own, stdout=output, stderr=output
        )
    if code not in _FINISHED:
        raise SystemExit(f"sway was stopped ({code}) in {folder}. Run this again to resume.")
    return code


def _score_by_source(file: Path) -> None:
    suite = yaml.safe_load(file.read_bytes())
    for probe in suite["suite"]:
        if probe["kind"] in ("task_accuracy", "robustness"):
            probe["match"] = "grounded"
    file.write_text(yaml.safe_dump(suite, sort_keys=False), encoding="utf-8")


def said(probes: list[dict[str, Any]]) -> dict[str, Any]:
    """What the probes that did not pass say. A fail speaks before a warn."""
    unmet = [one for one in probes if one["verdict"] != "pass" and one["kind"] != "null_adapter"]
    unmet.sort(key=lambda probe: probe["verdict"] != "fail")
    evidence, lines = [probe["evidence"] or {} for probe in unmet], set()
    for probe, found in zip(unmet, evidence, strict=True):
        groups = found.get("training_groups", [])
        if probe["kind"] == "data_audit":
            stopping = [one for one in found.get("findings", []) if one["stops_gate"]]
            groups = [one for one in stopping if one["file"].endswith("train.jsonl")]
        lines.update(line for group in groups for line in group["lines"])
    return {
        "unmet": [[probe["kind"], probe["verdict"]] for probe in unmet],
        "cause": next(filter(None, (found.get("cause") for found in evidence)), None),
        "lines": sorted(lines),
        "accuracy": next((one["raw"] for one in probes if one["kind"] == "task_accuracy"), None),
    }
