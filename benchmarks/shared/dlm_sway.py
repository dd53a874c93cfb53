"""dlm-sway's verdicts. It takes no topics, so it finds five clusters in the prompts for itself."""

import json
from pathlib import Path

from benchmarks.shared.process import run_cold

PROBES = ("delta_kl", "cluster_kl")


def suite(
    base: str, adapter: Path | str, prompts: list[str], dtype: str = "fp32", device: str = "cpu"
) -> dict[str, object]:
    """One that sway runs too."""
    model = {"kind": "hf", "base": base, "dtype": dtype, "device": device}
    return {
        "version": 1,
        "models": {"base": model, "ft": {**model, "adapter": str(adapter)}},
        "suite": [
            {"name": "noise", "kind": "null_adapter"},
            *({"name": kind, "kind": kind, "prompts": prompts} for kind in PROBES),
        ],
    }


def ask(folder: Path, command: str, base: str, adapter: Path, prompts: list[str]) -> dict[str, str]:
    file, report = folder / "suite.yaml", folder / "report.json"
    file.write_text(json.dumps(suite(base, adapter, prompts)))
    run_cold([command, "run", str(file), "--json", str(report)])
    return {probe["name"]: probe["verdict"] for probe in json.loads(report.read_bytes())["probes"]}
