"""sway with a 7B model on a GPU, beside lm-eval, transformers' `generate_batch` and dlm-sway.

Run `make bench-gpu DATA=...`. DATA holds clinc150/, gsm8k/ and self_instruct/. It needs an 80 GB
card to itself, and 15 GB of disk. Exits 1 unless all is measured, agrees and meets its target.

The model is SmolLM2-135M-Instruct with the chat demo's LoRA, padded with zeros to a 7B model's
size, in bf16: it writes real answers, with that model's arithmetic and memory traffic. Zeros draw
less power than real weights, so a card may run every tool a little faster than on those.

The base answers self-instruct's tasks, the fine-tune names the intent of short requests, and both
score GSM8K. Each figure is one run. The first four rows leave out loading, and for sway and lm-eval
a first call of four tokens. lm-eval writes the long answers in one batch, and otherwise gets the
better of two batch sizes. The last two rows are whole processes, with empty caches.

`make bench-gpu DEVICE=cpu` is the small form: the same steps with a toy model on the CPU. Its times
mean nothing, and it exits 1 only if a tool fails or the answers disagree.
"""

import argparse
import sys
import time
import traceback
from functools import partial
from pathlib import Path

import torch
from huggingface_hub import snapshot_download

from benchmarks.generation_speed.tools import Setup
from benchmarks.gpu_speed import rows, timing, workloads
from benchmarks.shared.demo_workload import ENCODER
from benchmarks.shared.process import SWAY
from benchmarks.shared.steps import Steps
from sway.models.environment import library_versions

_COMMANDS = {"lm-eval": "lm_eval", "dlm-sway": "sway"}
"""What each peer puts in its environment's bin/."""


def time_all(
    setup: Setup, work: workloads.Workloads, peers: Path, absent: list[str]
) -> tuple[dict[str, timing.Results], list[str]]:
    """Each tool's results, and the turns that failed. One failure loses no other figure."""
    turns = {
        ("sway", "answers and scores"): timing.sway_loaded,
        ("sway", "check"): timing.sway_check,
        ("sway", "suite"): partial(timing.suite, SWAY),
        ("lm-eval", "answers"): partial(timing.lm_eval_answers, peers),
        ("lm-eval", "scores"): partial(timing.lm_eval_scores, peers),
        ("generate_batch", "answers"): timing.generate_batch,
        ("dlm-sway", "suite"): partial(timing.suite, str(peers / "bin" / "sway")),
    }
    found: dict[str, timing.Results] = {tool: {} for tool, _ in turns}
    failed = []
    for (tool, what), turn in turns.items():
        if tool in absent:
            continue
        started = time.perf_counter()
        try:
            found[tool] |= turn(setup, work)
        except (Exception, SystemExit):
            traceback.print_exc()
            failed.append(f"{tool}'s {what}")
        print(f"{tool}'s {what}: {time.perf_counter() - started:.0f} s in all", file=sys.stderr)
    return found, failed


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, nargs="?", metavar="DATA")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument(
        "--peers", type=Path, default=".venv-peer", help="an environment with lm-eval and dlm-sway"
    )
    parser.add_argument("--work", type=Path, default="build/gpu", help="keeps the padded model")
    parser.add_argument("--dry-run", action="store_true", help="only check the device and DATA")
    return parser.parse_args()


def _full_workloads(data: Path | None) -> workloads.Workloads:
    if not torch.cuda.is_available():
        sys.exit(
            f"bench-gpu needs a CUDA device, and torch {torch.__version__} sees none. Check the "
            "driver and that this torch was built for CUDA, or run: make bench-gpu DEVICE=cpu"
        )
    hint = "Run `make bench-gpu DATA=...` with a folder of clinc150/, gsm8k/ and self_instruct/."
    if data is None:
        sys.exit(f"DATA is not given. {hint}")
    try:
        return workloads.full(data)
    except FileNotFoundError as error:
        sys.exit(f"{error.filename} is missing. {hint}")


def main() -> int:
    given, started = _arguments(), time.perf_counter()
    small = given.device == "cpu"
    work = workloads.small() if small else _full_workloads(given.data)
    if given.dry_run:
        return 0
    snapshot_download(ENCODER, allow_patterns=["*.json", "*.txt", "*.safetensors"])  # not timed
    setup = (workloads.toy if small else workloads.seven_b)(Steps(given.work))
    absent = [peer for peer, name in _COMMANDS.items() if not (given.peers / "bin" / name).exists()]
    found, failed = time_all(setup, work, given.peers, absent)
    made = list(rows.rows(found, setup, work))

    print(rows.as_table(made))
    for peer in absent:
        print(f"{peer} is not installed in {given.peers}, so its cells are blank.")
    for turn in failed:
        print(f"Timing {turn} failed, with the error above, so its cells are blank.")
    if first := found["sway"].get("first use"):
        print(f"sway's first call, which checks its way of generating: {first['seconds']:.1f} s.")
        for note in first["notes"]:
            print(f"sway notes: {note}")
    where = "The small form, whose times mean nothing" if small else torch.cuda.get_device_name()
    versions = ", ".join(f"{name} {library_versions()[name]}" for name in ("torch", "transformers"))
    print(f"{where}; {setup.dtype}; {versions}; {time.perf_counter() - started:.0f} s in all.")
    right = not failed and all(row.agrees for row in made)
    return 0 if right and (small or all(row.met for row in made)) else 1


if __name__ == "__main__":
    sys.exit(main())
