"""Generation on the CPU, beside lm-eval's `generate_until` and transformers' continuous batching.

Both tools write greedily with SmolLM2-135M-Instruct, once it is loaded, and lm-eval is tried at
several batch sizes. Their answers are compared, apart from loops that sway ends early.

DATA holds clinc150/ and self_instruct/. It is timed, so leave it the machine.
Exits 1 unless all is measured and meets its target.
"""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.generation_speed import tools
from benchmarks.generation_speed.tools import Job, Result, Setup
from benchmarks.shared import chat_adapters, chat_training
from benchmarks.shared.steps import Steps, parser_for, table
from sway.events import Events


@dataclass(frozen=True)
class Workload:
    prompts: int
    budget: int
    batch_sizes: tuple[int, ...]
    """For lm-eval. The first has been its fastest on two cores."""
    target: float


WORKLOADS = {
    "mixed": Workload(prompts=96, budget=256, batch_sizes=(32, 16, 8), target=3),
    "short": Workload(prompts=300, budget=32, batch_sizes=(64, 32, 128, 300), target=1.5),
}
"""The base on self-instruct's user-oriented tasks, and the sound adapter on CLINC150's queries."""


def time_one(steps: Steps, name: str, data: Path, peers: Path, *, quick: bool) -> None:
    workload, setup = WORKLOADS[name], Setup(chat_training.SMOL)
    if name == "mixed":
        rows = chat_training.instructions(data, "user_oriented_instructions")
    else:
        chat_adapters.train_all(steps, data, ["sound"])
        rows = chat_training.intents(data, "test")
        setup = replace(setup, adapter=str(chat_adapters.adapter(steps, "sound")))
    chats = [row["prompt"] for row in rows[: workload.prompts]]
    job = Job(chats, workload.budget, tuned=setup.adapter is not None)

    def lm_eval(_: Path, size: int) -> Result:
        return tools.by_lm_eval(peers, setup, [replace(job, batch_sizes=(size,))])[0][0]

    steps.do(f"speed/{name}/sway", lambda _: tools.by_sway(tools.load_sway(setup, Events()), job))
    for size in workload.batch_sizes[:1] if quick else workload.batch_sizes:
        steps.do(f"speed/{name}/{size}", lm_eval, size)
    if name == "short" and not quick:
        steps.do(f"speed/{name}/continuous", lambda _: tools.by_generate_batch(setup, [job])[0])


def summary(steps: Steps, names: list[str]) -> tuple[str, bool]:
    """The table, and whether the targets are met."""
    rows, met = [], True
    for name in names:
        workload = WORKLOADS[name]
        ours, batched = (steps.result(f"speed/{name}/{tool}") for tool in ("sway", "continuous"))
        tried = {n: steps.result(f"speed/{name}/{n}") for n in sorted(workload.batch_sizes)}
        theirs = {size: result for size, result in tried.items() if result}
        if not (ours and theirs):
            met = False
            continue
        best = min(theirs.values(), key=lambda result: result["seconds"])
        ratio = best["seconds"] / ours["seconds"]
        met = met and ratio >= workload.target
        rows.append(
            [
                name,
                f"{ours['seconds']:.1f} s, {ours['way']}",
                ", ".join(f"{size}: {one['seconds']:.1f} s" for size, one in theirs.items()),
                f"{ratio:.2f}× (target {workload.target:g}×)",
                f"{tools.same_texts(ours, best)} of {workload.prompts}",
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
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument(
        "--quick", action="store_true", help="one batch size for lm-eval; no continuous batching"
    )
    arguments = parser.parse_args()
    steps = Steps(arguments.work)
    for name in arguments.only:
        time_one(steps, name, arguments.data, arguments.peers, quick=arguments.quick)
    found, met = summary(steps, arguments.only)
    print(found)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
