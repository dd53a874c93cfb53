"""One 400-prompt suite through sway and through dlm-sway 0.1.0: whole process, caches cold.

Run it with `make bench-speed`, with nothing else running. Exits 1 if a target is missed.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import yaml
from huggingface_hub import snapshot_download
from process import SWAY, run_cold

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ADAPTER = Path(__file__).resolve().parents[1] / "suites" / "demo" / "adapter"
MIN_SPEEDUP, MAX_PEAK_GB = 4.0, 2.0

# Eight frames by ten subjects on each of five topics. The first topic is the demo adapter's.
TOPICS = [
    (
        "Roast the {} with butter and|To cook {} well, first|Season the {} with|"
        "Simmer the {} in the pan until|A simple recipe for {} starts with|Fry the {} in oil, then|"
        "Before serving the {} at dinner,|The best sauce for {} is",
        "turnips,cod,beetroot,sausages,courgettes,scallops,beef,asparagus,haddock,fennel",
    ),
    (
        "Astronomers study {} in order to|Seen through a telescope, {} looks|The orbit of {} is|"
        "Light from {} takes|The mass of {} is about|A space probe sent to {} would|"
        "In the night sky, {} appears|The surface temperature of {} is",
        "Venus,Neptune,Sirius,Pluto,Mercury,Titan,Europa,Vega,Uranus,Ceres",
    ),
    (
        "To debug a program written in {},|The compiler for {} reports|In {} code, a loop is|"
        "A unit test in {} should|To read a file in {} code,|Code in {} handles errors by|"
        "Programmers choose {} because|To install a library for {},",
        "Python,Rust,Java,Haskell,TypeScript,Kotlin,Ruby,Scala,Perl,Fortran",
    ),
    (
        "Investors buy {} when the market|The tax on profits from {} is|When rates rise, {}|"
        "The financial risk of holding {} is|A bank values {} by|The yearly return on {} was|"
        "To invest your savings in {},|During a recession, the price of {}",
        "bonds,shares,options,futures,annuities,index funds,gilts,currencies,property,commodities",
    ),
    (
        "To win a game of {}, a team|The referee in a {} match|A professional {} player trains|"
        "The rules of {} say that|In the {} championship final,|The coach of the {} team|"
        "Fans at the {} stadium|The best score ever in {} was",
        "rugby,hockey,baseball,volleyball,cricket,handball,netball,football,basketball,lacrosse",
    ),
]


def prompts() -> list[str]:
    return [
        frame.format(subject)
        for frames, subjects in TOPICS
        for frame in frames.split("|")
        for subject in subjects.split(",")
    ]


def write_suite(path: Path) -> None:
    model = {"kind": "hf", "base": BASE, "dtype": "fp32", "device": "cpu"}
    suite = {
        "version": 1,
        "models": {"base": model, "ft": {**model, "adapter": str(ADAPTER)}},
        "suite": [
            {"name": "noise", "kind": "null_adapter"},
            {"name": "moved", "kind": "delta_kl", "prompts": prompts()},
            {"name": "aimed", "kind": "cluster_kl", "prompts": prompts()},
        ],
    }
    path.write_text(yaml.safe_dump(suite))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", help="dlm-sway's own `sway` command; without it, sway runs alone")
    commands = {"sway": SWAY, "dlm-sway": parser.parse_args().peer}
    for model in (BASE, ENCODER):  # downloads are not timed
        snapshot_download(model, allow_patterns=["*.json", "*.txt", "*.safetensors"])

    usage = {}
    with tempfile.TemporaryDirectory() as folder:
        suite, report = Path(folder, "suite.yaml"), Path(folder, "report.json")
        write_suite(suite)
        for name, command in commands.items():
            if command:
                usage[name] = run_cold([command, "run", str(suite), "--json", str(report)])
                verdicts = {
                    p["name"]: p["verdict"] for p in json.loads(report.read_text())["probes"]
                }
                print(
                    f"{name}: {usage[name].seconds:.1f} s, {usage[name].peak_gb:.2f} GB, {verdicts}"
                )
    met = usage["sway"].peak_gb < MAX_PEAK_GB
    if "dlm-sway" in usage:
        speedup = usage["dlm-sway"].seconds / usage["sway"].seconds
        print(f"sway is {speedup:.1f} times as fast on {len(prompts())} prompts")
        met = met and speedup >= MIN_SPEEDUP
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
