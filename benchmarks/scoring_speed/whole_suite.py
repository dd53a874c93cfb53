"""One 400-prompt suite through sway and through dlm-sway 0.1.0: whole process, caches cold.

Most of sway's time goes to `cluster_kl`'s null adapters, and how many it needs varies with the
seed. `benchmarks.cluster_kl_draws` gives the mean and the median over seeds.
"""

import json
import tempfile
from pathlib import Path

from benchmarks.shared.demo_workload import ADAPTER, BASE, prompts
from benchmarks.shared.process import SWAY, run_cold

MIN_SPEEDUP, MAX_PEAK_GB = 5.0, 2.0


def suite(data: Path) -> dict[str, object]:
    model = {"kind": "hf", "base": BASE, "dtype": "fp32", "device": "cpu"}
    return {
        "version": 1,
        "models": {"base": model, "ft": {**model, "adapter": str(ADAPTER)}},
        "suite": [
            {"name": "noise", "kind": "null_adapter"},
            {"name": "moved", "kind": "delta_kl", "prompts": prompts(data)},
            {"name": "aimed", "kind": "cluster_kl", "prompts": prompts(data)},
        ],
    }


def beside_dlm_sway(data: Path, peers: Path) -> bool:
    usage = {}
    with tempfile.TemporaryDirectory() as folder:
        file, report = Path(folder, "suite.yaml"), Path(folder, "report.json")
        file.write_text(json.dumps(suite(data)))
        for name, command in {"sway": SWAY, "dlm-sway": str(peers / "bin" / "sway")}.items():
            used = usage[name] = run_cold([command, "run", str(file), "--json", str(report)])
            probes = json.loads(report.read_text())["probes"]
            verdicts = {probe["name"]: probe["verdict"] for probe in probes}
            print(f"{name}: {used.seconds:.1f} s, {used.peak_gb:.2f} GB, {verdicts}")
            for probe in probes:
                if name == "sway" and (null := probe["null"]):
                    print(f"  {probe['name']}: {len(null['draws'])} nulls on {null['num_items']}")
    speedup = usage["dlm-sway"].seconds / usage["sway"].seconds
    print(f"sway is {speedup:.1f} times as fast on {len(prompts(data))} prompts")
    return speedup >= MIN_SPEEDUP and usage["sway"].peak_gb < MAX_PEAK_GB
