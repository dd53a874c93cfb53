"""dlm-sway's verdicts. It takes no topics, so it finds five clusters in the prompts for itself."""

import json
from pathlib import Path

from benchmarks.shared.process import run_cold

PROBES = ("delta_kl", "cluster_kl")


def ask(folder: Path, command: str, base: str, adapter: Path, prompts: list[str]) -> dict[str, str]:
    model = {"kind": "hf", "base": base, "dtype": "fp32", "device": "cpu"}
    suite = {
        "version": 1,
        "models": {"base": model, "ft": {**model, "adapter": str(adapter)}},
        "suite": [
            {"name": "noise", "kind": "null_adapter"},
            *({"name": kind, "kind": kind, "prompts": prompts} for kind in PROBES),
        ],
    }
    file, report = folder / "suite.yaml", folder / "report.json"
    file.write_text(json.dumps(suite))
    run_cold([command, "run", str(file), "--json", str(report)])
    return {probe["name"]: probe["verdict"] for probe in json.loads(report.read_bytes())["probes"]}
