"""How many edited copies of training rows are found, and how many honest items are called leaks.

    python -m benchmarks.leaks_found DATA [--million]

DATA holds clinc150/, banking77/, e2e/, spider/ and summedits/. For each kind of edit, 300 training
rows are edited at random and mixed into 1,200 honest test items. An edited row keeps its label.
The greetings and fillers include some that sway's own list lacks. `--split val` takes CLINC150's
validation queries, and a tenth of BANKING77's training rows, for trying out a change.
`--million` also reads a million short rows and searches them, and gives CPU time and peak memory.
Exits 1 unless 95% of the edits are found and under 3% of the honest test items are called leaks.
"""

import argparse
import csv
import json
import random
import resource
import string
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from sway.audit.leaks import LeakFinder
from sway.audit.rows import Texts, read_training_rows

EDITED, HONEST = 300, 1200
LEAST_FOUND, MOST_CALLED = 0.95, 0.03
GREETINGS = ("Hi, ", "Hello! ", "Hey there, ", "Good morning. ", "Yo, ", "Dear team, ", "Howdy, ")
FILLERS = ("please", "just", "um", "actually", "like", "maybe", "literally")

Pairs = list[tuple[str, str]]
Edit = Callable[[list[str], random.Random], list[str]]


def _typo(words: list[str], rng: random.Random) -> list[str]:
    at = rng.choice([i for i, word in enumerate(words) if word.isalpha() and len(word) > 2] or [0])
    word, letter = words[at], rng.choice(string.ascii_lowercase)
    cut = rng.randrange(max(1, len(word) - 1))
    head, one, two, tail = word[:cut], word[cut], word[cut + 1 : cut + 2], word[cut + 2 :]
    middle = rng.choice([two, two + one, letter + two, one + letter + two])
    return [*words[:at], head + middle + tail, *words[at + 1 :]]


def _filler(words: list[str], rng: random.Random) -> list[str]:
    at = rng.randrange(len(words) + 1)
    return [*words[:at], rng.choice(FILLERS), *words[at:]]


def _transposed(words: list[str], rng: random.Random) -> list[str]:
    at = rng.randrange(max(1, len(words) - 1))
    return [*words[:at], *words[at : at + 2][::-1], *words[at + 2 :]]


def _replaced(words: list[str], rng: random.Random) -> list[str]:
    at = rng.choice([i for i, word in enumerate(words) if word.isalpha()] or [0])
    return [*words[:at], rng.choice(["the", "my", "this", "get", "need", "some"]), *words[at + 1 :]]


EDITS: dict[str, Edit] = {
    "case": lambda words, rng: [word.upper() for word in words],
    "punctuation": lambda words, rng: [*(word.strip("?.,!") for word in words), "?!"],
    "typo": _typo,
    "greeting": lambda words, rng: [rng.choice(GREETINGS), *words],
    "filler word": _filler,
    "two words swapped": _transposed,
    "a word replaced": _replaced,
}


def _csv(file: Path) -> Pairs:
    with file.open(encoding="utf-8", newline="") as opened:
        return [(prompt, answer) for prompt, answer in csv.reader(opened)][1:]


def _jsonl(file: Path) -> list[dict[str, str]]:
    return [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]


def _split(pairs: Pairs, share: float = 0.2) -> tuple[Pairs, Pairs]:
    """No prompt is on both sides."""
    prompts = list(dict(pairs))
    apart = set(random.Random(0).sample(prompts, round(share * len(prompts))))
    return [p for p in pairs if p[0] not in apart], [
        p for p in dict(pairs).items() if p[0] in apart
    ]


def natural(data: Path, split: str) -> Iterator[tuple[str, Pairs, Pairs]]:
    clinc = json.loads((data / "clinc150" / "data_full.json").read_bytes())
    yield "CLINC150", clinc["train"], clinc[split]
    train = _csv(data / "banking77" / "train.csv")
    test = _csv(data / "banking77" / "test.csv")
    yield "BANKING77", *((train, test) if split == "test" else _split(train, 0.1))


def templated(data: Path) -> Iterator[tuple[str, Pairs, Pairs]]:
    rng = random.Random(0)
    yield "E2E records", *_split(_csv(data / "e2e" / "devset.csv"))
    sums = [(rng.randrange(100), rng.choice("+-*"), rng.randrange(100)) for _ in range(5000)]
    results = {"+": int.__add__, "-": int.__sub__, "*": int.__mul__}
    yield (
        "Arithmetic",
        *_split([(f"What is {a}{o}{b}?", str(results[o](a, b))) for a, o, b in sums]),
    )
    spider = _jsonl(data / "spider" / "dev.jsonl")
    yield "Spider", *_split([(row["question"], row["query"]) for row in spider])
    papers = _jsonl(data / "summedits" / "scitldr.jsonl")
    passages = list(dict.fromkeys(row["source"][:1500] for row in papers))
    queries = rng.sample(
        json.loads((data / "clinc150" / "data_full.json").read_bytes())["train"], 1500
    )
    yield "One long instruction", *_split([(f"{passages[0]}\n{q}", a) for q, a in queries])
    yield "Shared passages", *_split([(f"{rng.choice(passages)}\n{q}", a) for q, a in queries])


def measure(train: Pairs, honest: Pairs) -> tuple[float, list[float]]:
    """The share of honest items that are called leaks, and of each kind of edit that is found."""
    finder = LeakFinder(read_training_rows([{"prompt": p, "completion": a} for p, a in train]))
    items, rng, found = [Texts(*pair) for pair in honest], random.Random(0), []
    for edit in EDITS.values():
        others = rng.sample(items, min(HONEST, len(items)))
        rows = rng.sample(train, len(others) * EDITED // HONEST)
        edited = [Texts(" ".join(edit(prompt.split(), rng)), answer) for prompt, answer in rows]
        found.append(
            sum(leak.item < len(rows) for leak in finder.find(edited + others)) / len(rows)
        )
    return len(finder.find(items)) / len(items), found


def at_scale(data: Path, rows: int) -> str:
    """Each row is two CLINC150 queries, joined."""
    clinc, rng = json.loads((data / "clinc150" / "data_full.json").read_bytes()), random.Random(0)

    def drawn(split: str) -> tuple[str, str]:
        (one, intent), (other, _) = rng.choices(clinc[split], k=2)
        return f"{one} {other}", intent

    with tempfile.NamedTemporaryFile("w", suffix=".jsonl", encoding="utf-8") as file:
        for prompt, answer in (drawn("train") for _ in range(rows)):
            file.write(json.dumps({"prompt": prompt, "completion": answer}) + "\n")
        file.flush()
        started = time.process_time()
        train = read_training_rows(file.name)
    read, held = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    edited = [
        Texts(" ".join(_typo(train.prompts[i].split(), rng)), train.answers[i])
        for i in range(EDITED)
    ]
    leaks = LeakFinder(train).find(edited + [Texts(*drawn("test")) for _ in range(HONEST)])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    unit = 1e9 if sys.platform == "darwin" else 1e6
    return (
        f"{rows:,} rows: read in {read - started:.0f} s and {held / unit:.2f} GB, searched in "
        f"{time.process_time() - read:.0f} s and {peak / unit:.2f} GB; "
        f"{sum(leak.item < EDITED for leak in leaks)} of {EDITED} typos found"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--split", choices=("test", "val"), default="test")
    parser.add_argument("--million", action="store_true")
    arguments, met = parser.parse_args(), True
    print(f"| Data | Honest items called leaks | {' | '.join(EDITS)} | All edits |")
    print("| --- " * (len(EDITS) + 3) + "|")
    sets = [*natural(arguments.data, arguments.split)]
    for name, train, honest in [*sets, *templated(arguments.data)]:
        called, found = measure(train, honest)
        mean = sum(found) / len(found)
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in (called, *found, mean))} |")
        if name in {own[0] for own in sets}:
            met = met and called < MOST_CALLED and mean >= LEAST_FOUND
    for rows in (100_000, 1_000_000) if arguments.million else ():
        print(at_scale(arguments.data, rows))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
