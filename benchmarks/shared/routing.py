"""`routing_affinity` on stats files, as a whole process."""

from pathlib import Path

from benchmarks.shared.process import SWAY, run_cold
from sway.results.report import ProbeResult, Report


def from_stats(folder: Path, scratch: Path) -> tuple[ProbeResult, float, float]:
    report = scratch / "report.json"
    command = [SWAY, "probe", "routing_affinity", "--stats", str(folder), "--json", str(report)]
    usage = run_cold(command)
    return Report.load(report)["routing_affinity"], usage.seconds, usage.peak_gb
