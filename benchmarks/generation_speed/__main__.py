"""Generation beside lm-eval's `generate_until` and transformers' continuous batching.

Both tools write greedily with SmolLM2-135M-Instruct, once it is loaded, and lm-eval is tried at
several batch sizes. Their answers are compared, apart from loops that sway ends early.

DATA holds clinc150/ and self_instruct/. It is timed, so leave it the machine.
Exits 1 unless all is measured and meets its target.
"""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.shared import chat_adapters, chat_training
from benchmarks.shared.steps import Steps, parser_for, table
from sway.events import Events
from sway.models.locating import locate
from sway.models.protocol import Resident
from sway.models.requests import Generate
from sway.models.scheduler import Scheduler
from sway.models.views import BASE, FT
from sway.suite.context import LoadContext
from sway.suite.items import Item, load_items
from sway.suite.models import LoadOptions, Models


@dataclass(frozen=True)
class Workload:
    prompts: int
    budget: int
    batch_sizes: tuple[int, ...]
    target: float


WORKLOADS = {
    "mixed": Workload(prompts=96, budget=256, batch_sizes=(8, 16, 32), target=3),
    "short": Workload(prompts=300, budget=32, batch_sizes=(32, 64, 128, 300), target=1.5),
}
"""The base on self-instruct's user-oriented tasks, and the sound adapter on CLINC150's queries."""


def time_all(steps: Steps, data: Path, peers: Path) -> None:
    for name, workload in WORKLOADS.items():
        if name == "mixed":
            rows, adapter = chat_training.instructions(data, "user_oriented_instructions"), None
        else:
            rows, adapter = (
                chat_training.intents(data, "test"),
                str(chat_adapters.adapter(steps, "sound")),
            )
        chats = [row["prompt"] for row in rows[: workload.prompts]]
        job = {
            "base": chat_training.SMOL,
            "adapter": adapter,
            "chats": chats,
            "budget": workload.budget,
        }
        steps.do(f"speed/{name}/sway", _sway, job)
        for size in workload.batch_sizes:
            steps.do(f"speed/{name}/{size}", _lm_eval, job | {"batch_size": size}, peers)
        if name == "short":
            steps.do(f"speed/{name}/continuous", _continuous, job)


def _sway(_: Path, job: dict[str, Any]) -> dict[str, Any]:
    options, events = LoadOptions(dtype="fp32", device="cpu"), Events()
    source = locate(Models(options, base=job["base"], adapter=job["adapter"]), events)
    items = load_items([{"messages": chat} for chat in job["chats"]], Item, LoadContext())
    scheduler = Scheduler(source, Resident(), events)
    assert scheduler.model  # loaded before the clock starts
    started = time.perf_counter()
    request = Generate(items=items, max_new_tokens=job["budget"])
    (columns,) = scheduler.measure(request, [FT if job["adapter"] else BASE])
    return {
        "seconds": time.perf_counter() - started,
        "texts": columns["text"].tolist(),
        "looped": (columns["finish"] == "loop").tolist(),
    }


def _lm_eval(_: Path, job: dict[str, Any], peers: Path) -> Any:
    command = [peers / "bin" / "python", Path(__file__).with_name("lm_eval_answers.py")]
    done = subprocess.run(command, input=json.dumps(job), stdout=subprocess.PIPE, text=True)
    done.check_returncode()
    return json.loads(done.stdout.splitlines()[-1])


def _continuous(_: Path, job: dict[str, Any]) -> dict[str, Any]:
    import torch
    from peft import PeftModel
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(job["base"])
    model = AutoModelForCausalLM.from_pretrained(job["base"], dtype=torch.float32)
    PeftModel.from_pretrained(model, job["adapter"])  # which changes it in place
    model.generation_config.update(max_new_tokens=job["budget"], do_sample=False)
    ids = tokenizer.apply_chat_template(job["chats"], add_generation_prompt=True).input_ids
    started = time.perf_counter()
    written = model.generate_batch(ids, model.generation_config, progress_bar=False).values()
    seconds, new = time.perf_counter() - started, [one.generated_tokens for one in written]
    return {"seconds": seconds, "texts": tokenizer.batch_decode(new, skip_special_tokens=True)}


def summary(steps: Steps) -> tuple[str, bool]:
    """The table, and whether both targets are met."""
    rows, met = [], True
    for name, workload in WORKLOADS.items():
        ours, batched = (steps.result(f"speed/{name}/{tool}") for tool in ("sway", "continuous"))
        theirs = {size: steps.result(f"speed/{name}/{size}") for size in workload.batch_sizes}
        if not (ours and all(theirs.values())):
            met = False
            continue
        best = min(theirs.values(), key=lambda result: result["seconds"])
        same = sum(
            other.startswith(own) if looped else other == own
            for own, other, looped in zip(ours["texts"], best["texts"], ours["looped"], strict=True)
        )
        ratio = best["seconds"] / ours["seconds"]
        met = met and ratio >= workload.target
        rows.append(
            [
                name,
                f"{ours['seconds']:.1f} s",
                ", ".join(f"{size}: {one['seconds']:.1f} s" for size, one in theirs.items()),
                f"{ratio:.2f}× (target {workload.target:g}×)",
                f"{same} of {workload.prompts}",
                f"{batched['seconds']:.1f} s" if batched else "",
            ]
        )
    header = ["Answers", "sway", "lm-eval, by batch size", "Ratio", "Same text"]
    return table([*header, "Continuous batching"], rows), met


def main() -> int:
    parser = parser_for(__doc__, "generation")
    parser.add_argument(
        "--peers", type=Path, default=".venv-peer", help="a virtual environment with lm-eval"
    )
    arguments = parser.parse_args()
    steps = Steps(arguments.work)
    chat_adapters.train_all(steps, arguments.data, ["sound"])
    time_all(steps, arguments.data, arguments.peers)
    found, met = summary(steps)
    print(found)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
