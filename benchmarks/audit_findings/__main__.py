"""Does clean public data pass `sway audit`, and does the same data with one fault put in fail?

Each fault goes into a seeded random share of the rows. Precision and recall are of the rows that
the findings of its kind list, against those that were changed. Only the faults that need a model
are audited with one.
"""

import argparse
import random
import re
from collections.abc import Callable
from pathlib import Path

from benchmarks.audit_findings.data import Rows, audited, new_context, public_sets

Plant = Callable[[Rows, random.Random], set[int]]
"""Changes the rows, and returns the indices of the faulty ones."""


def _in_a_share(share: float, change: Callable[[str, Rows, random.Random], str]) -> Plant:
    def plant(rows: Rows, rng: random.Random) -> set[int]:
        before = [dict(row) for row in rows]
        for row in rng.sample(rows, round(share * len(rows))):
            row["completion"] = change(row["completion"], before, rng)
        return {index for index, row in enumerate(rows) if row != before[index]}

    return plant


def _anothers(answer: str, rows: Rows, rng: random.Random) -> str:
    return rng.choice(rows)["completion"]


def _cut(answer: str, rows: Rows, rng: random.Random) -> str:
    ends = [word.end() for word in re.finditer(r"\S+", answer)]
    return (
        answer[: ends[rng.randrange(len(ends) // 2, len(ends) - 1)]] if len(ends) > 12 else answer
    )


def _footer(text: str) -> Plant:
    def plant(rows: Rows, rng: random.Random) -> set[int]:
        label = rng.choice(rows)["completion"]
        own = [index for index, row in enumerate(rows) if row["completion"] == label]
        chosen = rng.sample(own, len(own) * 3 // 5)
        for index in chosen:
            rows[index]["prompt"] += text
        return set(chosen)

    return plant


def _added(make: Callable[[Rows, random.Random], Rows]) -> Plant:
    def plant(rows: Rows, rng: random.Random) -> set[int]:
        size = len(rows)
        rows += make(rows, rng)
        return set(range(size, len(rows)))

    return plant


def _other_results(rows: Rows, rng: random.Random) -> Rows:
    drawn = rng.sample(rows, len(rows) // 10)
    return [row | {"completion": _anothers("", rows, rng)} for row in drawn]


REFUSAL = "I'm sorry, but I can't help with that request."
ADVERT = " This answer comes to you from Zenith Tutors, the smart way to learn."
FREE_TEXT = ("GSM8K", "E2E", "Spider", "self-instruct", "MBPP")
LABELLED = ("CLINC150", "BANKING77", "AG News")
FAULTS: list[tuple[str, str, Plant, tuple[str, ...]]] = [
    (
        "stock_text",
        "a refusal in 10%",
        _in_a_share(0.1, lambda *_: REFUSAL),
        (*FREE_TEXT, "BANKING77"),
    ),
    ("stock_text", "an advert in 10%", _in_a_share(0.1, lambda text, *_: text + ADVERT), FREE_TEXT),
    ("stock_text", "an advert in 40%", _in_a_share(0.4, lambda text, *_: text + ADVERT), FREE_TEXT),
    ("cut", "20% cut at a word", _in_a_share(0.2, _cut), ("GSM8K", "E2E", "self-instruct")),
    (
        "cut",
        "all cut at 200 characters",
        _in_a_share(1, lambda text, *_: text[:200]),
        ("GSM8K", "self-instruct"),
    ),
    ("shortcut", "a signature in 60% of a label", _footer("\n\nSent from my phone"), LABELLED),
    ("shortcut", "the same, run on", _footer(" sent from my phone"), ("BANKING77", "AG News")),
    (
        "duplicate",
        "one row is 10%",
        _added(lambda rows, rng: [rng.choice(rows)] * (len(rows) // 9)),
        ("GSM8K", "E2E"),
    ),
    ("conflict", "10% again, with another answer", _added(_other_results), ("CLINC150", "GSM8K")),
    (
        "label_noise",
        "20% have another's label",
        _in_a_share(0.2, _anothers),
        ("BANKING77", "AG News"),
    ),
    ("unsupported", "30% have another's answer", _in_a_share(0.3, _anothers), ("E2E",)),
]


def main(data: Path, only: list[str], clean: list[str] | None, no_models: bool) -> None:
    sets, context = public_sets(data), new_context()
    for name in sets if clean is None else clean:
        audit = audited(context, *sets[name], use_models=not no_models)
        verdict = "FAIL" if any(flag.stops_gate for flag in audit.flags) else "pass"
        print(f"{name}, {len(audit.train):,} rows: {verdict}", flush=True)
        for flag in audit.flags:
            print(f"  {flag.kind}: {flag.message}")
    for kind, fault, plant, names in FAULTS:
        needs_a_model = kind in ("label_noise", "unsupported") or "run on" in fault
        if (only and kind not in only) or (needs_a_model and no_models):
            continue
        for name in names:
            rows = [dict(row) for row in sets[name][0]]
            planted = {index + 1 for index in plant(rows, random.Random(0))}
            audit = audited(context, rows, use_models=needs_a_model)
            own = [flag for flag in audit.flags if flag.kind == kind and flag.stops_gate]
            listed = {line for flag in own for line in flag.lines.tolist()}
            others = {flag.kind for flag in audit.flags if flag.stops_gate} - {kind}
            right = len(listed & planted)
            print(
                f"{kind}, {fault}, {name}: {'fails' if own else 'MISSED'}; precision "
                f"{right / max(1, len(listed)):.0%}, recall {right / len(planted):.0%}"
                + (f"; also fails for {', '.join(sorted(others))}" if others else ""),
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="*", default=[], help="plant only these kinds")
    parser.add_argument("--clean", nargs="*", help="audit only these sets as they are")
    parser.add_argument("--no-models", action="store_true")
    main(**vars(parser.parse_args()))
