"""suites/routing.yaml, beside shuffled topics. Exits 1 unless only the real topics pass.

The model is ibm-granite/granite-3.1-1b-a400m-instruct (24 layers × 32 experts, top 8), on 10 topics
× 6 model-written prompts. It peaks at 8.5 GB in fp32. --recorded reads the runs from
suites/routing/stats instead.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import ROOT
from benchmarks.shared.process import SWAY, run_cold
from benchmarks.shared.routing import from_stats
from sway.results.report import Report


def model(scratch: Path) -> bool:
    """Leaves the report and the stats files in out/routing."""
    out = ROOT / "out" / "routing"
    usage = run_cold([SWAY, "run", str(ROOT / "suites" / "routing.yaml"), "--out", str(out)])
    print(f"live: {usage.seconds:.0f} s, {usage.peak_gb:.1f} GB")
    live, stats = Report.load(out / "report.json")["atlas"], out / "atlas" / "stats"
    return beside_shuffled(scratch, stats) and from_stats(stats, scratch)[0].raw == live.raw


def beside_shuffled(scratch: Path, stats: Path = ROOT / "suites" / "routing" / "stats") -> bool:
    files = sorted(stats.glob("*.txt"))
    shuffled = scratch / "shuffled"
    shuffled.mkdir()
    for source, index in zip(files, np.random.default_rng(0).permutation(len(files)), strict=True):
        shutil.copy(source, shuffled / files[index].name)
    verdicts = []
    for name, folder in (("real topics", stats), ("shuffled topics", shuffled)):
        result, *_ = from_stats(folder, scratch)
        null, evidence = result.null, result.evidence
        print(
            f"{name}: {result.verdict}, p = {result.p_value:.3f}; mean spec {result.raw:.4f}, "
            f"thinned {null.observed:.4f} against {min(null.draws):.4f} to {max(null.draws):.4f}; "
            f"{len(evidence['experts'])} of {evidence['num_experts']} experts kept, "
            f"{evidence['num_significant']} significant, {evidence['strong_specialists']} strong; "
            f"leave-one-out accuracy {evidence['leave_one_out_accuracy']:.2f}"
        )
        verdicts.append(result.verdict)
    return verdicts == ["pass", "fail"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recorded", action="store_true", help="use the committed stats files")
    measure = beside_shuffled if parser.parse_args().recorded else model
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if measure(Path(folder)) else 1)
