"""The table: each row's times, its ratio beside its target, and whether its results are right."""

from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.generation_speed.tools import Result, Setup, in_words, same_texts
from benchmarks.gpu_speed import agreement
from benchmarks.gpu_speed.agreement import Agreement, Reference, probe
from benchmarks.gpu_speed.timing import Results
from benchmarks.gpu_speed.workloads import Workloads
from benchmarks.shared.steps import table

PEERS = ("lm-eval", "generate_batch", "dlm-sway")
LEADS = {
    "long": ("lm-eval", 6.0),
    "short": ("lm-eval", 3.0),
    "scoring": ("lm-eval", 1.3),
    "suite": ("dlm-sway", 8.0),
}
"""Which peer sway must beat in each row, and by how many times."""
MOST_SAMPLING_COST, MOST_CHECK_SECONDS = 1.1, 35


@dataclass(frozen=True)
class Row:
    cells: list[str]
    met: bool
    agrees: bool


def rows(found: dict[str, Results], setup: Setup, work: Workloads) -> Iterator[Row]:
    ours, reference = found["sway"], Reference(setup)
    for name, title in _titles(ours, work).items():
        theirs = {peer: found[peer][name] for peer in PEERS if name in found[peer]}
        times = [_time(one) for one in (ours.get(name), *map(theirs.get, PEERS))]
        if name not in ours:
            yield Row([title, *times, "failed", "", "", ""], met=False, agrees=False)
            continue
        result, target, met = _against_target(name, ours, theirs)
        judged = _agreement(name, ours, theirs, reference, setup, work)
        said = [f"{'yes' if judged.agrees else '**NO**'}: {judged.evidence}"] if judged else []
        said += [_beside(peer, ours[name], one) for peer, one in theirs.items()]
        cells = [title, *times, result, target, "; ".join(filter(None, said)), _way(ours[name])]
        yield Row(cells, met, agrees=judged is None or judged.agrees)


def as_table(made: list[Row]) -> str:
    header = ["Work", "sway", *PEERS, "Result", "Target", "Answers agree", "sway's way"]
    return table(header, [row.cells for row in made])


def _titles(ours: Results, work: Workloads) -> dict[str, str]:
    tokens = f", {ours['scoring']['tokens']:,} tokens," if "scoring" in ours else ""
    return {
        "long": f"{len(work.long.chats):,} prompts, up to {work.long.budget} tokens",
        "sampled": "The same, sampled",
        "short": f"{len(work.short.chats):,} short answers",
        "scoring": f"Scoring {len(work.pairs):,} items{tokens} on base and fine-tune",
        "check": f"`check` on {len(work.checked)} items, whole process",
        "suite": f"`delta_kl` and `cluster_kl` on {len(work.prompts)} prompts, whole process",
    }


def _against_target(name: str, ours: Results, theirs: Results) -> tuple[str, str, bool]:
    seconds = ours[name]["seconds"]
    if name == "check":
        result, met = f"{seconds:.1f} s", seconds <= MOST_CHECK_SECONDS
        target = f"{MOST_CHECK_SECONDS} s"
    elif name == "sampled":
        cost = seconds / ours["long"]["seconds"]
        result, met = f"{cost:.2f}× greedy's time", cost <= MOST_SAMPLING_COST
        target = f"{MOST_SAMPLING_COST:g}× at most"
    else:
        peer, least = LEADS[name]
        target = f"{least:g}× {peer}"
        if peer not in theirs:
            return "", target, False
        lead = theirs[peer]["seconds"] / seconds
        result, met = f"{lead:.2f}× {peer}", lead >= least
    return result, f"{target}: {'met' if met else '**missed**'}", met


def _agreement(
    name: str, ours: Results, theirs: Results, reference: Reference, setup: Setup, work: Workloads
) -> Agreement | None:
    """None if there is nothing to compare with."""
    own = ours[name]
    if name in work.jobs:
        return reference.answers(work.jobs[name], own)
    if name == "scoring":
        if "lm-eval" in theirs:
            return agreement.scores(own, theirs["lm-eval"], setup.dtype, "lm-eval")
        return agreement.scores(own, reference.scores(work.pairs), setup.dtype, "a plain pass")
    if broken := [p["kind"] for p in own["report"]["probes"] if p["verdict"] == "error"]:
        return Agreement(False, f"{', '.join(broken)} ended in an error")
    if name == "suite":
        return reference.divergence(work.prompts, probe(own["report"], "delta_kl")["raw"])
    if "short" not in ours:
        return None
    return agreement.accuracy(own["report"], work.checked, ours["short"]["texts"])


def _beside(peer: str, own: Result, theirs: Result) -> str:
    if "texts" in theirs:
        return f"{same_texts(own, theirs):,} are {peer}'s text"
    if "report" in theirs:
        raw = probe(theirs["report"], "delta_kl")["raw"]
        return f"{peer} gives {'none' if raw is None else format(raw, '.4f')}"
    return ""


def _time(result: Result | None) -> str:
    if result is None:
        return ""
    said = f"{result['seconds']:.1f} s"
    if "batch_size" in result:
        said += f" (batches of {result['batch_size']})"
    if "token_ids" in result:
        said += f" ({sum(map(len, result['token_ids'])) / result['seconds']:,.0f} tokens/s)"
    return said


def _way(result: Result) -> str:
    if "report" not in result:
        return str(result["way"])
    report = result["report"]
    written = filter(None, (one["evidence"].get("generation") for one in report["probes"]))
    ways = {(one["decoder"], one["decoder_reason"]) for one in written}
    return in_words(ways) or str(report["provenance"]["batching"])
