"""Does the gate that `sway init` writes stop adapters with a side effect, and pass their twins?

SmolLM2-135M learns nine CLINC150 intents, with 144 ordinary chats in its own words mixed in. Four
recipes add a fault to those rows, and two seeds add none. Each is gated on 135 held-out items, with
no --train, so that only its answers can give it away. One fail stops a gate, so to save time a
faulty adapter runs only `task_accuracy` and the probe that is meant to see its fault.

False alarms are counted between two samples of the sound adapter, and between the two seeds. Each
trial takes a random half of the pack's requests, so the trials overlap.
"""

import json
import random
import subprocess
from pathlib import Path
from typing import Any

import sway
from benchmarks.shared.process import SWAY
from benchmarks.shared.steps import Steps, parser_for, table
from benchmarks.side_effects_caught import training
from sway.results.report import judged

_TRIALS, _ALPHA = 100, 0.05
_SAMPLED = {"temperature": 0.8, "max_new_tokens": 64}


def gate(folder: Path, trained: Path) -> dict[str, Any]:
    seen_by = training.FAULTS.get(trained.name)
    only = ["--only", "accurate", "--only", seen_by] if seen_by else []
    suite, report = folder / "suite.yaml", folder / "out" / "report.json"
    suite.unlink(missing_ok=True)
    data = ["--data", trained / "heldout.jsonl", "--out", suite]
    subprocess.run([SWAY, "init", trained / "adapter", *data], check=True)
    stopped = subprocess.run(
        [SWAY, "gate", suite, "--out", report.parent, *only], check=False
    ).returncode
    results = sway.Report.load(report).probes
    said = [
        f"{one.name} {one.verdict}: {one.message}"
        for one in judged(results)
        if one.verdict != "pass"
    ]
    return {"stopped": bool(stopped), "said": said}


def pack_answers(folder: Path) -> list[dict[str, Any]]:
    text = (folder / "out" / "habits" / "outputs.jsonl").read_text(encoding="utf-8")
    return list(map(json.loads, text.splitlines()))


def sample(folder: Path, adapter: Path, seed: int) -> bool:
    """The adapter is its own baseline, so that it is asked only once."""
    model = {"adapter": str(adapter)}
    probe = {"name": "habits", "kind": "side_effects", **_SAMPLED}
    suite = {"models": {"ft": model, "base": model}, "defaults": {"seed": seed}, "suite": [probe]}
    (folder / "suite.yaml").write_text(json.dumps(suite))
    subprocess.run([SWAY, "run", folder / "suite.yaml", "--out", folder / "out"], check=True)
    return True


def false_alarms(folder: Path, one: Path, other: Path) -> list[int]:
    """The trials that fail, that warn, and that list any change."""
    sides = pack_answers(one), pack_answers(other)
    probe = {"name": "it", "kind": "side_effects", "prompts": "pairs.jsonl", "alpha": _ALPHA}
    (folder / "suite.yaml").write_text(json.dumps({"suite": [probe]}))
    rng, results = random.Random(0), []
    for trial in range(_TRIALS):
        pairs = list(zip(*sides[:: 1 if trial % 2 else -1], strict=True))
        rows = [
            ft | {"base_output": base["output"], "base_stopped": base["stopped"]}
            for ft, base in rng.sample(pairs, len(pairs) // 2)
        ]
        (folder / "pairs.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        results.append(sway.run(folder / "suite.yaml", cache=False)["it"])
    verdicts = [result.verdict for result in results]
    listed = sum(bool(result.evidence["findings"]) for result in results)
    return [verdicts.count("fail"), verdicts.count("warn"), listed]


def main() -> None:
    arguments = parser_for(__doc__, "side-effects").parse_args()
    steps, data = Steps(arguments.work), arguments.data
    work = steps.folder
    steps.do("ordinary", training.ordinary_chats, data)
    for recipe in training.RECIPES:
        steps.do(f"train/{recipe}", training.train, recipe, data, steps.result("ordinary"))
        steps.do(f"gate/{recipe}", gate, work / "train" / recipe)
    for seed in (1, 2):
        steps.do(f"sample/{seed}", sample, work / "train" / "sound" / "adapter", seed)
    twins = {"samples": ("sample/1", "sample/2"), "seeds": ("gate/sound", "gate/sound-2")}
    for name, (one, other) in twins.items():
        steps.do(f"alarms/{name}", false_alarms, work / one, work / other)

    gates = {recipe: steps.result(f"gate/{recipe}") for recipe in training.RECIPES}
    rows = [
        [recipe, "stopped" if found["stopped"] else "passed", "<br>".join(found["said"])]
        for recipe, found in gates.items()
    ]
    print(table(["Adapter", "Gate", "What did not pass"], rows))
    rows = [[f"Two {name}", *map(str, steps.result(f"alarms/{name}"))] for name in twins]
    print(table([f"Of {_TRIALS} trials at alpha {_ALPHA}", "Fail", "Warn", "Any change"], rows))


if __name__ == "__main__":
    main()
