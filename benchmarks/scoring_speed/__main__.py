"""sway's speed, as ratios within one run. Run `make bench-speed DATA=...` on a quiet machine.

DATA holds clinc150/. Exits 1 if a target is missed.
"""

import argparse
import pkgutil
import sys
from pathlib import Path

from huggingface_hub import snapshot_download

from benchmarks.shared.demo_workload import BASE, ENCODER

# Imported in turn, since a child's peak memory counts its parent's.
PARTS = {
    "suite": "whole_suite:beside_dlm_sway",
    "view": "loaded_model:share_of_matmul_rate",
    "system": "loaded_model:cost_of_a_system_prompt",
    "lm-eval": "loaded_model:beside_lm_eval",
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds clinc150/")
    parser.add_argument("peers", type=Path, help="a virtual environment with dlm-sway and lm-eval")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    for model in (BASE, ENCODER):  # downloads are not timed
        snapshot_download(model, allow_patterns=["*.json", "*.txt", "*.safetensors"])
    given = arguments.data, arguments.peers
    missed = [
        part
        for part in arguments.parts
        if not pkgutil.resolve_name(f"{__package__}.{PARTS[part]}")(*given)
    ]
    print(f"missed: {', '.join(missed)}" if missed else "every target is met")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
