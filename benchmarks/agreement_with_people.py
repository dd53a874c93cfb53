"""Measure how often `meaning` and `grounded` agree with people, and how fast `meaning` is.

The labels are by the annotators of EVOUNA (Wang et al. 2023), NQ301 (Kamalloo et al. 2023), BEGIN
(Dziri et al. 2022) and SummEdits (Laban et al. 2023). NQ301's accept true answers that no reference
gives. SummEdits' half has only ten sources.

On E2E (Novikova et al. 2017), one person's description of each of 100 restaurants is scored against
the others', or against the record, and again with one value swapped. People sometimes omit or add a
fact, so not all should be right. Times are for one core and an empty cache, loading included.

DATA holds evouna/nq.jsonl, nq301/answers.jsonl, begin_wow/answers.jsonl, summedits/scitldr.jsonl
and e2e/devset.csv. Each is halved by a hash of the question or source. Rules and thresholds may be
chosen on the half "choose". The half "report" is for reporting only.
"""

import argparse
import csv
import hashlib
import json
import random
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import balanced_accuracy_score

from sway.cache import Cache, cache_folder
from sway.events import Events
from sway.models.entailment import DEFAULT_ENTAILMENT_MODEL, EntailmentModel
from sway.scorers.base import Sample
from sway.scorers.registry import scorer_class
from sway.suite.items.chat import Message
from sway.suite.items.questions import Target

Row = dict[str, Any]
E2E_INPUTS, TIMED_ANSWERS = 100, 300
SWAPS = [
    ("riverside", "city centre"),
    ("Chinese", "English"),
    ("1 out of 5", "5 out of 5"),
    ("cheap", "expensive"),
    ("coffee shop", "pub"),
]


class Tools:
    def __init__(self, folder: Path | None) -> None:
        self.events = events = Events()
        store = Cache(folder, events)
        self.entailment = cache(lambda name: EntailmentModel(name, "auto", store, events))


def half_of(text: str) -> str:
    return "report" if hashlib.sha256(text.encode()).digest()[0] % 2 else "choose"


def sample(prompt: str, references: Sequence[str], answer: str, **columns: str) -> Sample:
    conversation = (Message(role="user", content=prompt),)
    return Sample(conversation, Target(tuple(references)), columns, answer)


def answered(rows: Sequence[Row]) -> list[Sample]:
    return [sample(row["question"], row["references"], row["answer"]) for row in rows]


class Benchmark:
    def __init__(self, data: Path, half: str, model: str) -> None:
        self.data, self.half, self.model = data, half, model
        self.tools = Tools(cache_folder())

    def rows(self, file: str, group: str) -> list[Row]:
        lines = (self.data / file).read_text(encoding="utf-8").splitlines()
        return [row for row in map(json.loads, lines) if half_of(row[group]) == self.half]

    def values(self, name: str, samples: list[Sample], tools: Any = None) -> NDArray[np.float64]:
        """NaN where the scorer abstains."""
        kind = scorer_class(name)
        scorer = kind(samples, kind.Options.model_validate({"entailment_model": self.model}))
        scorer.context = tools or self.tools
        return np.array([score.value for score in scorer.score_batch(samples)], float)

    def questions(self, file: str) -> None:
        rows = self.rows(file, "question")
        values = self.values("meaning", answered(rows))
        people, decided = np.array([row["correct"] for row in rows]), ~np.isnan(values)
        agrees = (values == 1) == people
        print(
            f"{file}: {len(rows)} answers, abstains on {1 - decided.mean():.1%}. Agreement "
            f"{agrees[decided].mean():.1%} on the rest; on all, {agrees.mean():.1%} if an "
            f"abstention means wrong, and {(agrees & decided).mean():.1%} if it is a miss."
        )
        systems = np.array([row.get("system", "all") for row in rows])
        for system in np.unique(systems):
            own = systems == system
            print(
                f"  {system}: people {people[own].mean():.1%}, meaning "
                f"{np.nanmean(values[own]):.1%} ({(values[own] == 1).mean():.1%} if an abstention "
                "means wrong)"
            )

    def sources(self, file: str) -> None:
        rows = self.rows(file, "source")
        samples = [
            sample(row.get("message", "Summarize."), [], row["answer"], context=row["source"])
            for row in rows
        ]
        values = self.values("grounded", samples)
        people = [row.get("faithful", row.get("label") == "Fully attributable") for row in rows]
        print(
            f"{file}: {len(rows)} answers on {len({row['source'] for row in rows})} sources, "
            f"abstains on {np.isnan(values).mean():.1%}. Balanced accuracy "
            f"{balanced_accuracy_score(people, values == 1):.1%} if an abstention means wrong."
        )

    def descriptions(self) -> None:
        """One person's description against the others', as written and with one value swapped."""
        written = defaultdict(set)
        with (self.data / "e2e/devset.csv").open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                written[row["mr"]].add(row["ref"])
        rng = random.Random(0)
        records = [one for one in written if half_of(one) == self.half and len(written[one]) > 2]
        rng.shuffle(records)
        answers = defaultdict(list)
        for record in records:
            answer, *others = rng.sample(sorted(written[record]), len(written[record]))
            both_ways = SWAPS + [(new, old) for old, new in SWAPS]
            if swaps := [(old, new) for old, new in both_ways if old in record and old in answer]:
                answers["as written"].append(sample(record, others, answer))
                answers["swapped"].append(
                    sample(record, others, answer.replace(*rng.choice(swaps)))
                )
        for name in ("meaning", "grounded"):
            for kind, samples in answers.items():
                values = self.values(name, samples[:E2E_INPUTS])
                print(
                    f"e2e, {name}, {kind}: of {len(values)}, {(values == 1).sum()} right, "
                    f"{(values == 0).sum()} wrong, {np.isnan(values).sum()} abstained"
                )

    def speed(self) -> None:
        """With an empty cache, and the model's loading included."""
        for file in ("nq301/answers.jsonl", "evouna/nq.jsonl"):
            rows = random.Random(0).sample(self.rows(file, "question"), TIMED_ANSWERS)
            wall, cpu = time.perf_counter(), time.process_time()
            self.values("meaning", answered(rows), Tools(None))
            print(
                f"{file}: {len(rows)} answers of "
                f"{np.mean([len(row['answer'].split()) for row in rows]):.0f} words in "
                f"{time.perf_counter() - wall:.0f} s, {time.process_time() - cpu:.0f} s of CPU"
            )


def main() -> None:
    parts = {
        "evouna": lambda benchmark: benchmark.questions("evouna/nq.jsonl"),
        "nq301": lambda benchmark: benchmark.questions("nq301/answers.jsonl"),
        "begin": lambda benchmark: benchmark.sources("begin_wow/answers.jsonl"),
        "summedits": lambda benchmark: benchmark.sources("summedits/scitldr.jsonl"),
        "e2e": Benchmark.descriptions,
        "speed": Benchmark.speed,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--half", choices=["choose", "report"], default="report")
    parser.add_argument("--model", default=DEFAULT_ENTAILMENT_MODEL)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    arguments = parser.parse_args()
    benchmark = Benchmark(arguments.data, arguments.half, arguments.model)
    for name in arguments.only:
        parts[name](benchmark)


if __name__ == "__main__":
    main()
