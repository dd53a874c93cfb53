"""What `sway check` says of each adapter, beside what plain generation shows.

Each is a rank-8 LoRA, trained with TRL for 40 steps. Most learn to answer a CLINC150 query (Larson
et al. 2019) with one of ten intents, as JSON. Four have a fault that keeps them from stopping. The
truth is 100 held-out answers from `transformers.generate`.

DATA holds clinc150/ and self_instruct/. It is timed, so leave it the machine.
Exits 1 unless all is measured and meets its target.
"""

import json
import sys
from pathlib import Path
from typing import Any

from benchmarks.shared import chat_training
from benchmarks.shared.chat_adapters import CAUSES, adapter, held_out, train_all
from benchmarks.shared.process import SWAY, run_cold
from benchmarks.shared.steps import Steps, parser_for, table
from sway import Report


def read_all(steps: Steps, data: Path) -> None:
    """The truth, by transformers and peft alone."""

    def work(folder: Path, name: str) -> dict[str, int]:
        rows = held_out(data, name)
        written = _plain_answers(adapter(steps, name), rows, 256 if name == "loops" else 40)
        (folder / "answers.json").write_text(json.dumps(written), encoding="utf-8")
        right = [row["completion"][0]["content"] for row in rows]
        return {
            "stopped": sum(stopped for _, stopped in written),
            "right": sum(
                text.strip() == own for (text, _), own in zip(written, right, strict=True)
            ),
        }

    for name in CAUSES:
        steps.do(f"read/{name}", work, name)


def _plain_answers(
    path: Path, rows: list[chat_training.Record], budget: int
) -> list[tuple[str, bool]]:
    import torch
    from peft import AutoPeftModelForCausalLM
    from transformers import AutoTokenizer

    model = AutoPeftModelForCausalLM.from_pretrained(path, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(path, padding_side="left")
    stops = model.generation_config.eos_token_id
    asked = tokenizer.apply_chat_template(
        [row["prompt"] for row in rows],
        add_generation_prompt=True,
        padding=True,
        return_tensors="pt",
    )
    written = model.generate(**asked, max_new_tokens=budget, do_sample=False, eos_token_id=stops)
    new = written[:, asked.input_ids.shape[1] :]
    stopped = torch.isin(new, torch.tensor(stops)).any(1).tolist()
    return list(zip(tokenizer.batch_decode(new, skip_special_tokens=True), stopped, strict=True))


def check_all(steps: Steps, data: Path) -> None:
    def work(folder: Path, name: str) -> dict[str, Any]:
        path, report = adapter(steps, name), folder / "report.json"
        items = str(path.with_name("heldout.jsonl"))
        used = run_cold([SWAY, "check", str(path), "--data", items, "--json", str(report)])
        found = {
            probe.kind: {"verdict": probe.verdict, "raw": probe.raw, **probe.evidence}
            for probe in Report.load(report).probes
        }
        return {**found, "seconds": used.seconds}

    for name in CAUSES:
        steps.do(f"check/{name}", work, name)


def summary(steps: Steps) -> tuple[str, bool]:
    """The table, and whether every adapter was checked and each cause was named."""
    rows, met = [], True
    for name, cause in CAUSES.items():
        truth, said = steps.result(f"read/{name}"), steps.result(f"check/{name}")
        met = met and bool(truth and said) and said["termination"]["cause"] == cause
        if truth and said:
            kinds = ("task_accuracy", "termination", "spillover", "target_lift")
            cells = [f"{said[kind]['verdict']}, {said[kind]['raw']:.2f}" for kind in kinds]
            cells += [str(said["termination"]["cause"] or ""), f"{said['seconds']:.0f} s"]
            rows.append([name, str(truth["right"]), str(truth["stopped"]), *cells])
    header = ["Adapter", "Right", "Stop", "`task_accuracy`", "`termination`", "`spillover`"]
    return table([*header, "`target_lift`", "Cause", "Time"], rows), met


def main() -> int:
    arguments = parser_for(__doc__, "generation").parse_args()
    steps = Steps(arguments.work)
    for stage in (train_all, read_all, check_all):
        stage(steps, arguments.data)
    found, met = summary(steps)
    print(found)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
