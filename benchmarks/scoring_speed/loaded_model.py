"""How fast a loaded model is scored. Each time includes batching and reducing."""

import cProfile
import json
import pstats
import subprocess
import time
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.shared.demo_workload import ADAPTER, BASE, SYSTEM_PROMPT, completions, prompts
from sway.events import Events
from sway.models.locating import locate
from sway.models.protocol import Resident
from sway.models.requests import Columns, LogLikelihood, NextTokenDivergence, Request
from sway.models.scheduler import Scheduler
from sway.models.views import FT
from sway.suite.context import LoadContext
from sway.suite.items import Item, Items, load_items
from sway.suite.models import LoadOptions, Models

MIN_SHARE_OF_RATE, MAX_SYSTEM_COST, MIN_LM_EVAL_SPEEDUP, MAX_DIFFERENCE = 0.85, 1.5, 2.0, 1e-3
_ONEDNN = "<built-in method torch._ops.mkldnn._linear_pointwise>"
LM_EVAL_BATCH_SIZES = (8, 16, 32, 64, 128)


@cache
def loaded() -> Scheduler:
    models, events = Models(LoadOptions(dtype="fp32", device="cpu"), adapter=str(ADAPTER)), Events()
    return Scheduler(locate(models, events), Resident(), events)


def _items(rows: list[Any]) -> Items[Item]:
    return load_items(rows, Item, LoadContext())


def _timed(measurement: Request) -> tuple[float, Columns]:
    """Seconds for two views: the base and the adapter."""
    scheduler = loaded()
    assert scheduler.model  # loaded before the clock starts
    started = time.perf_counter()
    (columns,) = scheduler.measure(measurement, [FT])
    return time.perf_counter() - started, columns


def _profiled(measurement: Request) -> tuple[float, str]:
    """Seconds for the two views, and where they go."""
    with cProfile.Profile() as profile:
        seconds, _ = _timed(measurement)
    calls = pstats.Stats(profile).stats.items()

    def share(*functions: str) -> float:
        return sum(spent[3] for (*_, name), spent in calls if name in functions) / seconds

    shares = {
        "matrix products": share("<built-in method torch._C._nn.linear>", _ONEDNN),
        "attention": share("sdpa_attention_forward"),
        "vocabulary-wide arithmetic": share("_at_positions", "_shifts"),
    }
    shares["the rest"] = 1 - sum(shares.values())
    return seconds, ", ".join(f"{name} {part:.0%}" for name, part in shares.items())


def _rates() -> dict[str, float]:
    """Operations a second in the fastest of many products of square matrices, by each library."""
    products = {"torch.mm": torch.mm}
    if torch.backends.mkldnn.is_available():
        products["oneDNN"] = lambda a, b: torch.ops.mkldnn._linear_pointwise(
            a, b, None, "none", [], ""
        )
    rates = dict.fromkeys(products, 0.0)
    for name, side, _ in product(products, (1024, 2048), range(8)):
        a, b = torch.randn(2, side, side)
        started = time.perf_counter()
        products[name](a, b)
        rates[name] = max(rates[name], 2 * side**3 / (time.perf_counter() - started))
    return rates


def _necessary_operations(measurement: Request) -> float:
    """For one view. Not counted: padding, the adapter, any second use of a shared token, and the
    last layer's work where no logit is wanted, apart from its keys and values."""
    model = loaded().model
    config, pieces = model.network.config, [p for b in model.batches(measurement) for p in b.pieces]
    width, depth = config.hidden_size, config.num_hidden_layers
    keys_and_values = 2 * width * config.head_dim * config.num_key_value_heads
    rest = 2 * width**2 + 3 * width * config.intermediate_size
    tokens, wanted = sum(p.length for p in pieces), sum(len(p.item.positions) for p in pieces)
    attended = sum(sum(range(p.start + 1, p.stop + 1)) for p in pieces)
    products = tokens * (depth * keys_and_values + (depth - 1) * rest)
    products += wanted * (rest + width * config.vocab_size) + (depth - 1) * attended * 2 * width
    return 2.0 * products


def share_of_matmul_rate(data: Path, _: Path) -> bool:
    measurement = NextTokenDivergence(items=_items(prompts(data)))
    rates = _rates()
    seconds = float(np.median([_timed(measurement)[0] for _ in range(3)])) / 2
    rate = _necessary_operations(measurement) / seconds
    print(
        f"a view of 400 prompts: {seconds:.2f} s, {rate / 1e9:.0f} GFLOP/s; "
        + "; ".join(f"{rate / r:.1%} of {name}'s rate ({r / 1e9:.0f})" for name, r in rates.items())
        + f"\n  {_profiled(measurement)[1]}"
    )
    return rate / max(rates.values()) >= MIN_SHARE_OF_RATE


def cost_of_a_system_prompt(data: Path, _: Path) -> bool:
    def seconds(*before: dict[str, str]) -> float:
        chats = [{"messages": [*before, {"role": "user", "content": p}]} for p in prompts(data)]
        return _timed(NextTokenDivergence(items=_items(chats)))[0]

    length = len(loaded().model.item_tokenizer.tokenizer(SYSTEM_PROMPT).input_ids)
    without, with_it = seconds(), seconds({"role": "system", "content": SYSTEM_PROMPT})
    print(
        f"400 chats: {without:.1f} s; behind a {length}-token system prompt: {with_it:.1f} s, "
        f"{with_it / without:.2f} times as long"
    )
    return with_it / without <= MAX_SYSTEM_COST


def beside_lm_eval(data: Path, peers: Path) -> bool:
    pairs = completions(data)
    rows = [{"prompt": prompt, "completion": completion} for prompt, completion in pairs]
    measurement = LogLikelihood(items=_items(rows))
    (first, ours), (second, profile) = _timed(measurement), _profiled(measurement)
    seconds, floor = (
        min(first, second),
        2 * _necessary_operations(measurement) / max(_rates().values()),
    )
    job = {"base": BASE, "adapter": str(ADAPTER), "batch_sizes": LM_EVAL_BATCH_SIZES}
    output = subprocess.run(
        [peers / "bin" / "python", Path(__file__).with_name("lm_eval_scores.py")],
        input=json.dumps({**job, "pairs": pairs}),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout
    theirs = json.loads(output.splitlines()[-1])
    difference = max(np.abs(ours[side] - theirs[side]).max() for side in ("base", "view"))
    trials = ", ".join(f"{size}: {took:.1f} s" for size, took in theirs["trials"].items())
    print(
        f"400 completions on base and adapter: sway {seconds:.1f} s, lm-eval "
        f"{theirs['seconds']:.1f} s at batch size {theirs['batch_size']} (the base at {trials}); "
        f"{theirs['seconds'] / seconds:.2f} times as fast; log-likelihoods within {difference:.1e}"
        f"\n  {profile}\n  the necessary products alone take {floor:.1f} s at the best rate"
    )
    return bool(theirs["seconds"] / seconds >= MIN_LM_EVAL_SPEEDUP and difference < MAX_DIFFERENCE)
