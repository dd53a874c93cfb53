"""`sway check` on a classifier, an encoder-decoder and a sentence encoder, trained on CLINC150.

The models are distilbert, flan-t5-small and all-MiniLM-L6-v2. Each learns the 30 banking and credit
card intents in 120 steps of 16, with a rank-8 LoRA on every linear layer, and is judged on 300
held-out queries. The noise has standard deviations of 0.01, 0.02 and 0.04.

Each has a trained LoRA and LoRAs of noise. Under the classifier's noise, the head is trained.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import sway
from benchmarks.shared.clinc import Clinc
from benchmarks.shared.steps import parser_for

from helpers import tasks

DOMAINS = ("banking", "credit_cards")
NOISE = (0.01, 0.02, 0.04)


def rows_of(clinc: Clinc, split: str) -> dict[str, list[dict[str, str]]]:
    named = [(q.text, q.intent.replace("_", " ")) for q in clinc.queries(split, *DOMAINS)]
    return {
        "classifier": [{"text": text, "label": name} for text, name in named],
        "seq2seq": [{"prompt": f"intent: {text}", "completion": name} for text, name in named],
        "encoder": [{"anchor": text, "positive": name} for text, name in named],
    }


def main(data: Path, work: Path, *, only_train: bool) -> None:
    clinc = Clinc(data)
    train, test = rows_of(clinc, "train"), rows_of(clinc, "test")
    classes = sorted({row["label"] for row in train["classifier"]})
    recipes = {
        "classifier": (tasks.train_classifier, "distilbert/distilbert-base-uncased", [classes]),
        "seq2seq": (tasks.train_seq2seq, "google/flan-t5-small", []),
        "encoder": (tasks.train_encoder, "sentence-transformers/all-MiniLM-L6-v2", []),
    }
    for task, (recipe, base, more) in recipes.items():
        work.mkdir(parents=True, exist_ok=True)
        heldout = work / f"{task}.jsonl"
        heldout.write_text("".join(json.dumps(row) + "\n" for row in test[task][:300]))
        for seed, noise in enumerate((0, *NOISE)):
            if not (folder := work / f"{task}-{noise or 'trained'}").exists():
                recipe(
                    folder, base, train[task], *more, noise=noise, steps=120, rate=1e-3, seed=seed
                )
            if only_train:
                continue
            command = [sys.executable, "-m", "sway", "check", folder, "--data", heldout]
            command += ["--single-purpose", "--no-cache", "--json", work / "report.json"]
            command += ["--labels", ",".join(classes)] if more else []
            started = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            seconds, report = time.perf_counter() - started, sway.Report.load(work / "report.json")
            verdicts = ", ".join(f"{r.name}: {r.verdict}" for r in report.probes if r.category)
            print(f"{folder.name} ({seconds:.0f} s) {verdicts}\n  {report['accurate'].message}")


if __name__ == "__main__":
    parser = parser_for(__doc__, "tasks")
    parser.add_argument("--only-train", action="store_true")
    arguments = parser.parse_args()
    main(arguments.data, arguments.work, only_train=arguments.only_train)
