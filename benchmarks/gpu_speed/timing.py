"""Each tool's turn at the workloads. Each has a process of its own, and so the whole GPU."""

import json
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks import ROOT
from benchmarks.generation_speed import tools
from benchmarks.generation_speed.tools import Result, Setup
from benchmarks.gpu_speed.workloads import Workloads
from benchmarks.shared import dlm_sway
from benchmarks.shared.process import SWAY, run_cold
from sway.events import Events
from sway.models.requests import LogLikelihood
from sway.models.views import FT
from sway.suite.context import LoadContext
from sway.suite.items import Item, load_items

Results = dict[str, Result]
"""One tool's, by row of the table."""
_GREEDY = ("long", "short")


def sway_loaded(setup: Setup, work: Workloads) -> Results:
    return _in_a_child(_sway_loaded, setup, work)


def _sway_loaded(setup: Setup, work: Workloads) -> Results:
    scheduler = tools.load_sway(setup, events := Events())
    first = tools.by_sway(scheduler, replace(work.long, chats=work.long.chats[:2], budget=4))
    found = {name: tools.by_sway(scheduler, job) for name, job in work.jobs.items()}
    rows = [{"prompt": prompt, "completion": completion} for prompt, completion in work.pairs]
    request = LogLikelihood(items=load_items(rows, Item, LoadContext()))
    started = time.perf_counter()
    (columns,) = scheduler.measure(request, [FT])
    seconds = time.perf_counter() - started
    encoded, _ = scheduler.model.encode(scheduler.model.item_tokenizer, request)
    found["scoring"] = {
        "seconds": seconds,
        "base": columns["base"],
        "view": columns["view"],
        "tokens": sum(len(item.ids) for item in encoded),
        "way": scheduler.provenance.batching,
    }
    return found | {"first use": first | {"notes": list(events.notes)}}


def sway_check(setup: Setup, work: Workloads) -> Results:
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "heldout.jsonl")
        data.write_text("\n".join(map(json.dumps, work.checked)))
        how = ["--data", str(data), "--dtype", setup.dtype, "--device", setup.device]
        return {"check": _whole_process([SWAY, "check", str(setup.adapter), *how])}


def suite(command: str, setup: Setup, work: Workloads) -> Results:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "suite.yaml")
        same = dlm_sway.suite(setup.base, setup.adapter, work.prompts, setup.dtype, setup.device)
        file.write_text(json.dumps(same))
        return {"suite": _whole_process([command, "run", str(file)])}


def generate_batch(setup: Setup, work: Workloads) -> Results:
    jobs = [work.jobs[name] for name in _GREEDY]
    return dict(zip(_GREEDY, _in_a_child(tools.by_generate_batch, setup, jobs), strict=True))


def lm_eval_answers(peers: Path, setup: Setup, work: Workloads) -> Results:
    trials = tools.by_lm_eval(peers, setup, [work.jobs[name] for name in _GREEDY])
    return {
        name: min(fitted, key=lambda trial: trial["seconds"])
        for name, fitted in zip(_GREEDY, trials, strict=True)
        if fitted
    }


def lm_eval_scores(peers: Path, setup: Setup, work: Workloads) -> Results:
    given = setup.for_lm_eval() | {"pairs": work.pairs, "batch_sizes": work.scoring_batch_sizes}
    script = ROOT / "benchmarks" / "scoring_speed" / "lm_eval_scores.py"
    return {"scoring": tools.run_peer(peers, script, given)}


def _whole_process(command: list[str]) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        seconds = run_cold([*command, "--json", str(report)]).seconds
        return {"seconds": seconds, "report": json.loads(report.read_bytes())}


def _in_a_child(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        return child.submit(function, *arguments).result()
