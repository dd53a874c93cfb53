"""The figures, from whatever is finished."""

from collections import Counter
from statistics import median
from typing import Any

from scipy.stats import beta

from benchmarks.open_ended_zoo import peer
from benchmarks.open_ended_zoo.judging import verdicts
from benchmarks.open_ended_zoo.mistakes import MISTAKES, ROWS
from benchmarks.open_ended_zoo.models import Model, made
from benchmarks.open_ended_zoo.recipes import RUNS
from benchmarks.open_ended_zoo.truth import BROKEN, SOUND, UNSETTLED
from benchmarks.shared.steps import Steps, table

_MOSTLY, _ROWS_PRECISION, _ROWS_RECALL = 0.5, 0.8, 0.5
"""Dropping the named rows must take out half of the fault, and few rows besides."""
_FLOOR = 0.8
"""The `assert_accuracy_gte` of the docs' examples."""

Verdict = dict[str, Any]


def interval(outcomes: dict[Model, bool]) -> tuple[float, float]:
    """Clopper and Pearson's, at the sample size that is left if a run's models all go one way."""
    sizes = Counter(model.run for model in outcomes).values()
    size = len(outcomes) ** 2 / sum(own**2 for own in sizes)
    hits = size * sum(outcomes.values()) / len(outcomes)
    low = beta.ppf(0.025, hits, size - hits + 1) if any(outcomes.values()) else 0
    high = 1 if all(outcomes.values()) else beta.ppf(0.975, hits + 1, size - hits)
    return low, high


def _rate(outcomes: dict[Model, bool]) -> str:
    if not outcomes:
        return "none yet"
    hits, (low, high) = sum(outcomes.values()), interval(outcomes)
    return f"{hits} of {len(outcomes)}: {hits / len(outcomes):.0%} ({low:.0%} to {high:.0%})"


def cause_is_right(cause: str, verdict: Verdict, planted: set[int]) -> bool:
    if verdict["cause"]:
        return verdict["cause"] == cause
    if cause == ROWS:
        return len(planted & set(verdict["lines"])) > _MOSTLY * len(verdict["lines"])
    return cause == "spillover" and ["spillover", "fail"] in verdict["unmet"]


def rows_are_right(verdict: Verdict, planted: set[int]) -> bool:
    found = len(planted & set(verdict["lines"]))
    return found >= max(_ROWS_PRECISION * len(verdict["lines"]), _ROWS_RECALL * len(planted))


def _planted(steps: Steps, model: Model) -> set[int]:
    return set(steps.result(f"runs/{model.run.name}")["planted_lines"])


def _passes(found: dict[Model, Verdict]) -> dict[Model, bool]:
    return {model: verdict["exit_code"] == 0 for model, verdict in found.items()}


def _errors(passes: dict[Model, bool]) -> tuple[dict[Model, bool], dict[Model, bool]]:
    """Whether each broken model passed, and whether each sound one was stopped."""
    return (
        {model: passed for model, passed in passes.items() if model.truth == BROKEN},
        {model: not passed for model, passed in passes.items() if model.truth == SOUND},
    )


def _against_targets(steps: Steps, found: dict[Model, Verdict]) -> str:
    (missed, stopped), causes, rows, blamed = _errors(_passes(found)), {}, {}, {}
    for model in missed:
        cause, planted = MISTAKES[model.run.mistake].cause, _planted(steps, model)
        causes[model] = cause_is_right(cause, found[model], planted)
        if cause == ROWS:
            rows[model] = rows_are_right(found[model], planted)
        else:
            blamed[model] = bool(found[model]["lines"])
    general = {model: hit for model, hit in stopped.items() if model.run.general}
    figures = [
        ["Broken models that pass", _rate(missed), "none"],
        ["Sound models that are stopped", _rate(stopped), "at most 5%"],
        ["The same, without `--single-purpose`", _rate(general), ""],
        ["Causes named rightly", _rate(causes), "at least 90%"],
        ["Rows named rightly", _rate(rows), "at least 90%"],
        ["Rows named where none were planted", _rate(blamed), ""],
    ]
    return table(["", "Measured (95% interval)", "Target"], figures)


def _beside_inspect(steps: Steps, models: list[Model], first: dict[Model, Verdict]) -> list[str]:
    scores = {one: found for one in models if (found := steps.result(f"inspect/{one.name}"))}
    both = {model: verdict for model, verdict in first.items() if model in scores}
    if not both:
        return ["No model has been judged by both yet."]
    ours = _passes(both)
    high = {m: one["accuracy"] is None or one["accuracy"] >= _FLOOR for m, one in both.items()}
    theirs = {
        "Inspect": {model: peer.passes_alone(scores[model]) for model in both},
        "Inspect, beside sound models": {m: peer.passes_beside(m, scores) for m in both},
    }
    floored = {f"sway, with a least accuracy of {_FLOOR}": {m: ours[m] and high[m] for m in both}}
    rules = {"sway": ours} | floored | theirs
    rows = [[name, *map(_rate, _errors(passes))] for name, passes in rules.items()]
    parts = [table(["", "Broken models that pass", "Sound models that are stopped"], rows)]
    for name, passes in theirs.items():
        better = [m.name for m in both if passes[m] == (m.truth == SOUND) != ours[m]]
        parts.append(f"{name} is right, and sway wrong, on: {', '.join(better) or 'none'}.")
    spent = [median(found[model]["cpu_seconds"] for model in both) for found in (both, scores)]
    return [
        *parts,
        f"A model takes sway a median {spent[0]:.0f} CPU-seconds. It takes Inspect {spent[1]:.0f}, "
        "which is handed the answers.",
    ]


def _told(steps: Steps, model: Model, verdict: Verdict | None) -> list[str]:
    if verdict is None:
        return ["", "", ""]
    unmet = ", ".join(" ".join(probe) for probe in verdict["unmet"])
    if verdict["exit_code"] > 1:
        unmet = f"exit {verdict['exit_code']} {unmet}"
    lines, planted = set(verdict["lines"]), _planted(steps, model)
    rows = f"{len(lines)} named, {len(lines & planted)} of {len(planted)} planted"
    return [unmet or "pass", verdict["cause"] or "", rows if lines | planted else ""]


def summarise(steps: Steps) -> str:
    models = made(steps)
    judged = {model: found for model in models if (found := verdicts(steps, model))}
    judged = {model: found for model, found in judged.items() if model.truth != UNSETTLED}
    first = {model: found[0] for model, found in judged.items()}
    counts, planned = Counter(one.truth for one in models), sum(len(r.checkpoints) for r in RUNS)
    sound_runs = {model.run for model in models if model.truth == SOUND}
    in_order = sorted(first.values(), key=lambda verdict: verdict["time"])
    commits = list(dict.fromkeys(verdict["commit"] for verdict in in_order))
    parts = [
        f"{len(models)} of {planned} models are made: {counts[SOUND]} sound, from "
        f"{len(sound_runs)} runs, {counts[BROKEN]} broken and {counts[UNSETTLED]} unsettled. "
        f"Sound or broken, but not yet judged: {counts[SOUND] + counts[BROKEN] - len(first)}.",
        f"## First verdicts ({', '.join(commits) or 'none yet'})",
        _against_targets(steps, first),
    ]
    for commit in commits if len(commits) > 1 else ():
        own = {model: verdict for model, verdict in first.items() if verdict["commit"] == commit}
        parts += [f"### Those given by {commit}", _against_targets(steps, own)]
    if again := {model: found[-1] for model, found in judged.items() if len(found) > 1}:
        parts += [
            "## Latest verdicts",
            "These models were judged again, and are no longer unseen: "
            + ", ".join(f"{model.name} ({one['commit']})" for model, one in again.items()),
            _against_targets(steps, first | again),
        ]
    rows = []
    for model in sorted(models, key=lambda model: (model.truth, model.run.name, model.step)):
        shares = steps.result(f"truth/{model.name}")["shares"]
        own = [model.run.name, str(model.step), model.truth]
        own += [f"{shares[name]:.0%}" for name in ("right", "planted")]
        rows.append(own + _told(steps, model, first.get(model)))
    header = ["Run", "Step", "Truth", "Right", "Planted", "First verdict", "Cause", "Rows"]
    parts += ["## Beside Inspect", *_beside_inspect(steps, models, first)]
    return "\n\n".join(part.strip() for part in [*parts, "## Each model", table(header, rows)])
