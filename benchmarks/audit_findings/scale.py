"""Time and peak memory of `sway audit --no-models --heldout F --clean OUT`, as the rows grow.

Each row is a chat of two turns, about 230 bytes in all. Its prompt joins halves of two CLINC150
queries and its answer halves of two E2E references, so that nearly all differ. One answer in ten
ends in an advert, and one in fifty is a refusal. There are 1,000 held-out items.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

from benchmarks.audit_findings.__main__ import ADVERT, REFUSAL
from benchmarks.audit_findings.data import public_sets
from benchmarks.shared.process import SWAY, run_cold


def write_chats(path: Path, count: int, prompts: list[str], answers: list[str]) -> None:
    rng = random.Random(count)

    def spliced(texts: list[str]) -> str:
        one, other = (text.split() for text in rng.choices(texts, k=2))
        return " ".join([*one[: len(one) // 2 + 1], *other[len(other) // 2 :]])

    with path.open("w", encoding="utf-8") as file:
        for number in range(count):
            answer = spliced(answers) + (ADVERT if number % 10 == 0 else "")
            said = {"user": spliced(prompts), "assistant": REFUSAL if number % 50 == 1 else answer}
            turns = [{"role": role, "content": text} for role, text in said.items()]
            file.write(json.dumps({"messages": turns}) + "\n")


def main(data: Path, sizes: list[int]) -> None:
    sets = public_sets(data)
    prompts = [row["prompt"] for row in sets["CLINC150"][0]]
    answers = [row["completion"] for row in sets["E2E"][0]]
    for size in sizes:
        with tempfile.TemporaryDirectory() as name:
            train, heldout, clean, report = (
                Path(name, file) for file in ("train.jsonl", "test.jsonl", "clean.jsonl", "r.json")
            )
            write_chats(train, size, prompts, answers)
            write_chats(heldout, 1000, prompts, answers)
            flags = ["--no-models", "--heldout", heldout, "--clean", clean, "--json", report]
            usage = run_cold([SWAY, "audit", *map(str, [train, *flags])])
            findings = json.loads(report.read_bytes())["probes"][0]["evidence"]["findings"]
            print(
                f"{size:,} rows ({train.stat().st_size / 1e6:.0f} MB): {usage.cpu_seconds:.1f} s "
                f"of CPU, {usage.peak_gb:.2f} GB, report {report.stat().st_size / 1e3:.0f} kB; "
                + ", ".join(f"{one['kind']} {one['count']:,}" for one in findings),
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    main(**vars(parser.parse_args()))
