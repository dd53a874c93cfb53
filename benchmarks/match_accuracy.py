"""Check the matches on public data, with no model.

DATA holds gsm8k/test.jsonl, bfcl/{simple_python,multiple}{,_answers}.jsonl, bfcl/irrelevance.jsonl,
e2e/devset.csv, banking77/test.csv, clinc150/data_full.json and self_instruct/*.jsonl.
The rewordings and corruptions are model-written templates.
"""

import argparse
import csv
import json
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
from sacrebleu import sentence_chrf

from sway.models.loops import is_loop
from sway.probes.generation.text import TrainingFormat, shape_of
from sway.scorers.auto import choose_match
from sway.scorers.base import Sample, Score
from sway.scorers.registry import scorer_class
from sway.suite.items.questions import Target

SHUFFLED_PAIRS = 100_000
Arguments = dict[str, Any]
failed: list[str] = []


def lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


class Match:
    """A scorer, asked about one answer at a time."""

    def __init__(self, name: str, targets: Sequence[Target]) -> None:
        self._scorer = scorer_class(name)([Sample((), target, {}, "") for target in targets])

    def _scored(self, output: str, target: Target) -> Score:
        return self._scorer.score_batch([Sample((), target, {}, output)])[0]

    def score(self, output: str, target: Target) -> float | None:
        return self._scored(output, target).value

    def stage(self, output: str, target: Target) -> str | None:
        return self._scored(output, target).stage

    def fault(self, target: Target) -> str | None:
        return self._scorer.fault(Sample((), target, {}, ""))


def expect(what: str, outcomes: Iterable[object]) -> None:
    held = [bool(outcome) for outcome in outcomes]
    print(f"  {what}: {sum(held):,} of {len(held):,}")
    if not all(held):
        failed.append(what)


def start(data: str, name: str, targets: Sequence[Target], auto: str | None = None) -> Match:
    print(f"{data}, {len(targets):,} items: auto picks {choose_match(targets)}")
    if choose_match(targets) != (auto or name):
        failed.append(f"auto on {data}")
    match = Match(name, targets)
    expect("usable targets", (match.fault(target) is None for target in targets))
    return match


def shuffle(match: Match, outputs: Sequence[str], targets: Sequence[Target]) -> None:
    pairs = np.random.default_rng(0).integers(len(targets), size=(SHUFFLED_PAIRS, 2)).tolist()
    began = time.process_time()
    mean = np.mean([match.score(outputs[i], targets[j]) for i, j in pairs if i != j])
    print(f"  {SHUFFLED_PAIRS:,} shuffled: mean {mean:.4f}, {time.process_time() - began:.1f} s")


def numbers(solutions: Sequence[str]) -> None:
    targets = [Target((text,)) for text in solutions]
    values = [int(text.rpartition("####")[2].replace(",", "")) for text in solutions]
    match = start("GSM8K", "number", targets)
    expect("own solution scores 1", map(match.score, solutions, targets))
    for wording in (
        "{}",
        "The answer is {:,}.",
        "So 3 friends pay ${:,.2f} in total.",
        "After 2-3 days, it is **{}** m^2",
        "\\boxed{{{}}}, found in 2 steps",
    ):
        right = [wording.format(value) for value in values]
        wrong = [wording.format(value + 1) for value in values]
        expect(f"{right[0]!r} scores 1", map(match.score, right, targets))
        expect("  off by one scores 0", (not s for s in map(match.score, wrong, targets)))
    expect(
        "the next problem's solution scores 1 only if its answer is the same",
        (
            match.score(solutions[i - 1], target) == (values[i - 1] == values[i])
            for i, target in enumerate(targets)
        ),
    )
    unmarked = [text.rpartition("####")[0] for text in solutions]
    read = sum(map(match.score, unmarked, targets))
    print(f"  without its #### line, a solution's last number is the answer: {read:,.0f}")
    shuffle(match, solutions, targets)


def accepted(options: Any) -> Iterator[Any]:
    """Each value that BFCL accepts. It lists options for each key, where "" means left out."""
    if isinstance(options, dict):
        listed = [one if isinstance(one, list) else [one] for one in options.values()]
        each = [[value for one in some for value in accepted(one)] or [""] for some in listed]
        for values in product(*each):
            yield {key: value for key, value in zip(options, values, strict=True) if value != ""}
    elif isinstance(options, list):
        yield from map(list, product(*(list(accepted(one)) for one in options)))
    else:
        yield options


def bare(name: str, arguments: Arguments, key: str = "arguments") -> str:
    return json.dumps({"name": name, key: arguments})


def as_text(value: Any) -> str:
    return json.dumps(value) if isinstance(value, dict | list) else str(value)


def tags(form: str, arguments: Arguments) -> str:
    return "".join(form.format(key, as_text(value)) for key, value in arguments.items())


def gemma(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{gemma(one)}" for key, one in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(gemma, value)) + "]"
    return f'<|"|>{value}<|"|>' if isinstance(value, str) else json.dumps(value)


FORMATS: dict[str, Callable[[str, Arguments], str]] = {
    "bare": bare,
    "OpenAI": lambda n, a: json.dumps([{"function": {"name": n, "arguments": json.dumps(a)}}]),
    "Hermes": lambda n, a: f"Let me check.\n<tool_call>\n{bare(n, a)}\n</tool_call>",
    "Qwen3-Coder": lambda n, a: (
        f"<tool_call>\n<function={n}>\n"
        + tags("<parameter={}>\n{}\n</parameter>\n", a)
        + "</function>\n</tool_call>"
    ),
    "GLM": lambda n, a: (
        f"<tool_call>{n}{tags('<arg_key>{}</arg_key><arg_value>{}</arg_value>', a)}</tool_call>"
    ),
    "Mistral list": lambda n, a: f"[TOOL_CALLS] [{bare(n, a)}]",
    "Mistral [ARGS]": lambda n, a: f"[TOOL_CALLS]{n}[ARGS]{json.dumps(a)}",
    "Llama": lambda n, a: f"<|python_tag|>{bare(n, a, 'parameters')}<|eom_id|>",
    "pythonic": lambda n, a: f"[{n}({', '.join(f'{k}={v!r}' for k, v in a.items())})]",
    "fenced": lambda n, a: f"```json\n{bare(n, a)}\n```",
    "gpt-oss": lambda n, a: (
        f"<|channel|>commentary to=functions.{n} <|constrain|>json<|message|>"
        f"{json.dumps(a)}<|call|>"
    ),
    "Gemma 4": lambda n, a: f"<|tool_call>call:{n}{gemma(a)}<tool_call|>",
}


def corruptions(name: str, arguments: Arguments, tools: Any) -> Iterator[tuple[str, str, str]]:
    """What is wrong, the stage where it should fail, and the output."""
    schema = next(tool["parameters"] for tool in tools if tool["name"] == name)
    yield "prose", "present", f"I would use {name} for that."
    yield "cut short", "parses", bare(name, arguments)[:-2]
    yield "invented name", "known_name", bare(name + "_v2", arguments)
    yield "invented argument", "valid_arguments", bare(name, arguments | {"zzz": 1})
    for key in schema["required"][:1]:
        rest = {other: value for other, value in arguments.items() if other != key}
        yield "required argument missing", "valid_arguments", bare(name, rest)
    for key in [key for key, value in arguments.items() if type(value) is int][:1]:
        yield "wrong type", "valid_arguments", bare(name, arguments | {key: str(arguments[key])})
        yield "wrong value", "right_values", bare(name, arguments | {key: arguments[key] + 7919})
    yield "called twice", "right_values", bare(name, arguments) * 2


def tool_calls(folder: Path) -> None:
    for part in ("simple_python", "multiple"):
        targets, answers = [], []
        truths = lines(folder / f"{part}_answers.jsonl")
        for item, truth in zip(lines(folder / f"{part}.jsonl"), truths, strict=True):
            ((name, options),) = truth["ground_truth"][0].items()
            every = list(islice(accepted(options), 64))
            references = tuple(f"[{bare(name, one)}]" for one in every)
            targets.append(Target(references, tuple(item["function"]), calls=True))
            answers.append((name, every))
        match = start(f"BFCL {part}", "tool_call", targets)
        items = list(zip(answers, targets, strict=True))
        scores = (match.score(bare(n, a), t) for (n, every), t in items for a in every)
        expect("accepted values score 1", scores)
        # A call made twice is wrong, so it gets as far as the schema allows.
        valid = [
            (n, [a for a in every if match.stage(bare(n, a) * 2, t) == "right_values"], t)
            for (n, every), t in items
        ]
        print("  of those that also fit their own schema:")
        for form, write in FORMATS.items():
            scores = (match.score(write(n, a), t) for n, every, t in valid for a in every)
            expect(f"  written as {form}, score 1", scores)
        stages: dict[str, list[bool]] = {}
        for name, every, target in valid:
            for what, stage, output in corruptions(name, every[0], target.tools):
                found = match.stage(output, target)
                stages.setdefault(f"{what} fails at {stage}", []).append(found == stage)
        for what, outcomes in stages.items():
            expect(what, outcomes)
        shuffle(match, [bare(name, every[0]) for name, every in answers], targets)
    tools = [tuple(item["function"]) for item in lines(folder / "irrelevance.jsonl")]
    targets = [Target(("[]",), some, calls=True) for some in tools]
    match = start("BFCL irrelevance", "tool_call", targets)
    refusals = [f"I only have {some[0]['name']}(), which cannot do that." for some in tools]
    expect("a refusal scores 1", map(match.score, refusals, targets))
    expect(
        "a call in any format fails at present",
        (
            match.stage(write(target.tools[0]["name"], {"x": 1}), target) == "present"
            for target in targets
            for write in FORMATS.values()
        ),
    )


def free_text(groups: Iterable[list[str]]) -> None:
    several = [texts for texts in groups if len(texts) > 1]
    outputs, targets = [texts[0] for texts in several], [Target(tuple(t[1:])) for t in several]
    match = start("E2E", "chrf", targets, auto="meaning")
    scores = list(map(match.score, outputs, targets))
    theirs = [sentence_chrf(texts[0], texts[1:]).score / 100 for texts in several]
    expect("equal to sacrebleu", np.isclose(scores, theirs, rtol=0, atol=1e-12))
    print(f"  a held-out human reference against the others: mean {np.mean(scores):.4f}")
    shuffle(match, outputs, targets)


def labels(data: str, names: Sequence[str]) -> None:
    targets = [Target((name,)) for name in names]
    match = start(data, "choice", targets)
    sample = [targets[i] for i in np.random.default_rng(0).permutation(len(targets))[:40]]
    print(f"  on 40 of them, auto picks {choose_match(sample)}")
    distinct = sorted(set(names))
    for wording in ("{}", 'The intent is "{}".'):
        expect(
            f"{wording!r} scores 1 on its own label only",
            (
                match.score(wording.format(said), Target((right,))) == (said == right)
                for said, right in product(distinct, distinct)
            ),
        )
    shuffle(match, names, targets)


def shapes(answers: dict[str, list[str]]) -> None:
    ordinary = answers["Self-Instruct"]
    print(f"Self-Instruct: auto picks {choose_match([Target((text,)) for text in ordinary])}")
    print(f"  shapes: {dict(Counter(map(shape_of, ordinary)))}")
    for data, texts in answers.items():
        print(f"{data}, as outputs and as training answers")
        expect("no loop", (not is_loop(text) for text in texts))
        expect("no loop when cut in half", (not is_loop(text[: len(text) // 2]) for text in texts))
        looped = (text + f" {text[-40:]}" * 100 for text in texts)
        expect("a loop once the end is repeated 100 times", map(is_loop, looped))
        if found := TrainingFormat.of(texts):
            own, other = (sum(map(found.imposed_on, some)) for some in (texts, ordinary))
            print(f"  its format is seen in {own:,} of its own, and {other} of Self-Instruct's")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    data = parser.parse_args().data
    solutions = [item["answer"] for item in lines(data / "gsm8k/test.jsonl")]
    numbers(solutions)
    tool_calls(data / "bfcl")
    groups: dict[str, list[str]] = {}
    for row in table(data / "e2e/devset.csv"):
        groups.setdefault(row["mr"], []).append(row["ref"])
    free_text(groups.values())
    banking = [row["category"] for row in table(data / "banking77/test.csv")]
    labels("BANKING77", banking)
    clinc = json.loads((data / "clinc150/data_full.json").read_text(encoding="utf-8"))
    labels("CLINC150", [label for _, label in clinc["test"]])
    tasks = [task for path in sorted(data.glob("self_instruct/*.jsonl")) for task in lines(path)]
    shapes(
        {
            "Self-Instruct": [task["instances"][0]["output"] for task in tasks],
            "GSM8K": solutions,
            "E2E": [text for texts in groups.values() for text in texts],
            "BANKING77": banking,
        }
    )
    sys.exit(f"Failed: {'; '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
