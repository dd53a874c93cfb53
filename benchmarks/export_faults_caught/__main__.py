"""What `export_parity` says of real exports, made with peft and llama.cpp's own tools.

    python -m benchmarks.export_faults_caught DATA LLAMA_CPP

The adapter is the well-trained one of answer_verdicts.py, and each export answers 32 queries. To
measure the bias from quantising, it is also scaled down, merged in bf16 and quantised, and judged
with and without `exported_base`. sway allows for twice the bias seen here, since that rests on one
model.

DATA holds clinc150/, and LLAMA_CPP is llama.cpp's source, for its converters. llama-server and
llama-quantize must be on the PATH. Finished steps are kept in --work, so a stopped run resumes.
Exits 1 unless every broken export is named, and no biased share decides a verdict wrongly.
"""

import json
import sys
from pathlib import Path
from typing import Any

import sway
from benchmarks.export_faults_caught.exporting import Shipper
from benchmarks.shared import chat_adapters
from benchmarks.shared.process import SWAY, run_cold
from benchmarks.shared.steps import Steps, parser_for, table

STRENGTHS = {"strong": 1.0, "weak": 0.25, "light": 0.05}
PRECISIONS = ("Q8_0", "Q4_K_M", "Q4_0")
PROMPTS, NEW_TOKENS = 32, 16
BROKEN = {
    "merged in bf16": None,
    "GGUF LoRA": None,
    "GGUF LoRA that loses rsLoRA": "adapter_scale",
    "merged at half strength": "adapter_scale",
    "the base, as Q8_0": "adapter_missing",
    "merged into Q4_0 weights, and quantised again": "adapter_missing",
    "ternary weights (TQ2_0)": "quantization",
    "another chat template": "chat_template",
    "GGUF that adds an EOS token": "tokenizer",
    "another eos_token_id": "stop_tokens",
}


def judge(folder: Path, adapter: Path, rows: list[Any], export: Path, under: Path | None) -> Any:
    probe = {"name": "x", "kind": "export_parity", "export": export, "prompts": rows}
    probe |= {"exported_base": under, "max_new_tokens": NEW_TOKENS}
    suite = {"models": {"ft": {"adapter": adapter}}, "suite": [probe]}
    (folder / "suite.yaml").write_text(json.dumps(suite, default=str))
    result = sway.run(folder / "suite.yaml")["x"]
    checks = {check.name: check.verdict for check in result.checks}
    said = {"verdict": result.verdict, "raw": result.raw, "message": result.message}
    return said | {"checks": checks} | result.evidence


def measure(steps: Steps, ship: Shipper, data: Path) -> None:
    rows = chat_adapters.held_out(data, "sound")[:PROMPTS]

    def broken(folder: Path, name: str) -> Any:
        adapter, export, under = ship.case(name, folder)
        return judge(folder, adapter, rows, export, under)

    def rounded(folder: Path, strength: str, precision: str) -> Any:
        adapter = ship.scaled(STRENGTHS[strength])
        export = ship.quantised(ship.merged_gguf(adapter), precision)
        under = ship.quantised(ship.base_gguf(), precision)
        return [judge(folder, adapter, rows, export, base) for base in (None, under)]

    for number, name in enumerate(BROKEN):
        steps.do(f"export/{number}", broken, name)
    for strength in STRENGTHS:
        for precision in PRECISIONS:
            steps.do(f"rounded/{strength}/{precision}", rounded, strength, precision)


def time_it(folder: Path, ship: Shipper, data: Path) -> float:
    rows = chat_adapters.held_out(data, "sound")
    (file := folder / "prompts.jsonl").write_text("\n".join(map(json.dumps, rows)))
    export = ship.quantised(ship.merged_gguf(adapter := ship.scaled(1.0)), "Q8_0")
    flags = ["--adapter", adapter, "--export", export, "--prompts", file]
    return run_cold([SWAY, "probe", "export_parity", *map(str, flags)]).seconds


def summary(steps: Steps) -> bool:
    def cell(found: Any) -> str:
        raw = "none" if found["raw"] is None else f"{found['raw']:.2f}"
        return f"{found['verdict']}, {raw}"

    def answers(found: Any) -> list[str]:
        right = (round(found[key] * PROMPTS) for key in ("accuracy", "export_accuracy"))
        return ["{} → {}".format(*right), str(found["answers_agree"])]

    rows, met = [], True
    for number, (name, cause) in enumerate(BROKEN.items()):
        found = steps.result(f"export/{number}")
        met = (
            met
            and bool(found)
            and (found["cause"], found["verdict"] == "pass") == (cause, not cause)
        )
        rows += [[name, *answers(found), cell(found), found["cause"] or ""]] if found else []
    print(table(["Export", "Right", "Agree", "Verdict, `raw`", "Cause"], rows))
    rows = []
    for strength in STRENGTHS:
        for precision in PRECISIONS:
            if not (pair := steps.result(f"rounded/{strength}/{precision}")):
                met = False
                continue
            alone, beside = pair
            decided = {own["checks"].get("tolerance") for own in pair}
            met = met and not decided >= {"pass", "fail"}
            bias = (alone["raw"] - beside["raw"]) / alone["residual"]
            figures = [cell(alone), cell(beside), f"{alone['residual']:.2f}", f"{bias:.2f}"]
            rows.append([strength, precision, *answers(alone), *figures])
    header = ["Adapter", "Type", "Right", "Agree", "Alone", "With `exported_base`", "Residual"]
    print(table([*header, "Bias / residual"], rows))
    print(f"100 prompts on a Q8_0 file, cold: {steps.result('export-time') or 0:.0f} s")
    return met


def main() -> int:
    parser = parser_for(__doc__, "generation")
    parser.add_argument("llama_cpp", type=Path)
    parser.add_argument("--untimed", action="store_true", help="leave out what is timed")
    arguments = parser.parse_args()
    steps, data = Steps(arguments.work.absolute()), arguments.data
    chat_adapters.train_all(steps, data, ["sound"])
    ship = Shipper(
        steps.folder / "shipped", chat_adapters.adapter(steps, "sound"), arguments.llama_cpp
    )
    measure(steps, ship, data)
    if not arguments.untimed:
        steps.do("export-time", time_it, ship, data)
    return 0 if summary(steps) else 1


if __name__ == "__main__":
    sys.exit(main())
