"""What `cluster_kl`'s null adapters cost on 400 prompts with no topics, and how often they err.

Each adapter below is measured once on every prompt, and so are 32 of its nulls. The probe's own
test is then replayed on those numbers, with other seeds for the subset and other orders of the
nulls. A null is noise of its adapter's kind, so putting one in the adapter's place is a trial of
false passes. Trials share 33 views and so are not independent; they are repeated at an `alpha` of
0.1, where passes are many enough to compare. For power on other topics, one topic's divergences
are multiplied in a null. Each row is also given for a subset that is simply random.

DATA holds clinc150/.
"""

import json
import sys
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.shared import demo_workload
from benchmarks.shared.noise import save_noise
from benchmarks.shared.steps import MODELS, Steps, parser_for, table
from sway.cache import Cache
from sway.events import Events
from sway.models.embeddings import SentenceEncoder
from sway.models.locating import locate
from sway.models.protocol import Resident
from sway.models.requests import NextTokenDivergence
from sway.models.scheduler import Scheduler
from sway.models.views import FT, View
from sway.probes.divergence.cluster_kl import ClusterKL
from sway.probes.likelihood.common import GENERAL_PACK
from sway.runner.calibration import calibrate
from sway.runner.null_adapter import NullAdapter
from sway.stats.arrays import Floats, codes, generator
from sway.suite.context import LoadContext
from sway.suite.items import Item, load_items
from sway.suite.models import LoadOptions, Models

NULLS, TRIALS, PROMPTS = 32, 132, 400
NOISE_SEEDS = (0, 1)
PLANTED = 4
"""How many times as far a planted topic moves. The demo adapter's own moves five times as far."""


def mixed_prompts(data: Path) -> dict[str, str]:
    """Each prompt's topic: starts of the built-in pack's code, prose, sums and languages, and
    assistant queries. Noise moves these kinds of text very differently."""
    found = {}
    for row in json.loads(GENERAL_PACK.read_bytes())["items"]:
        text = row.get("text") or row["prompt"] + row["completion"]
        if " " in text[5:40]:
            found[text[: text.rfind(" ", 0, 40)]] = row["topic"]
    return found | dict.fromkeys(demo_workload.prompts(data)[: PROMPTS - len(found)], "queries")


def measured(adapter: Path, prompts: list[str]) -> dict[str, Any]:
    events, views = Events(), [FT, *(View(seed=seed) for seed in range(NULLS))]
    source = locate(Models(LoadOptions(dtype="fp32"), adapter=str(adapter)), events)
    request = NextTokenDivergence(items=load_items(prompts, Item, LoadContext()))
    found = Scheduler(source, Resident(), events).measure(request, views)
    encoder = SentenceEncoder(demo_workload.ENCODER, "cpu", Cache(None, events), events)
    return {
        "prompts": prompts,
        "embeddings": encoder.embed(prompts).tolist(),
        "views": [columns["js"].tolist() for columns in found],
    }


def measure_all(steps: Steps, data: Path) -> None:
    def noise(folder: Path, seed: int) -> dict[str, Any]:
        save_noise(MODELS["pythia"], "pythia", seed, folder)
        return measured(folder / "adapter", list(mixed_prompts(data)))

    steps.do("draws/demo", lambda _: measured(demo_workload.ADAPTER, demo_workload.prompts(data)))
    for seed in NOISE_SEEDS:
        steps.do(f"draws/noise/{seed}", noise, seed)


@dataclass
class Replay:
    """Stands for the runner's context. Nulls are handed out in the order of asking."""

    seed: int
    places: dict[str, int]
    real: Floats
    nulls: Floats

    def __post_init__(self) -> None:
        self._drawn: dict[View, int] = {}

    def rng(self, purpose: str) -> np.random.Generator:
        return generator(self.seed, purpose)

    def already_measured(self, _: Any) -> dict[str, Floats]:
        return {"js": self.real}

    def measure_views(self, request: Any, views: list[View]) -> list[dict[str, Floats]]:
        rows = [self.places[item.text] for item in request.items]
        draws = [self._drawn.setdefault(view, len(self._drawn)) for view in views]
        return [{"js": self.nulls[draw, rows]} for draw in draws]


def replayed(stored: Any, cases: list[tuple[Floats, Floats]], alphas: list[float]) -> Floats:
    """[case, alpha, balanced or not, (passed, prompts scored under nulls)]."""
    probe = ClusterKL.model_validate(
        {"name": "aimed", "prompts": stored["prompts"]}, context=LoadContext()
    )
    places = {text: at for at, text in enumerate(stored["prompts"])}
    embeddings, spec = np.array(stored["embeddings"]), NullAdapter(name="nulls")
    found = []
    for seed, (real, nulls) in enumerate(cases):
        context: Any = Replay(seed, places, real, generator(seed, "order").permutation(nulls))
        criterion: Any = probe._like_prompts_move_alike(real, embeddings, context)[0]
        for alpha, balanced in product(alphas, (False, True)):
            least_z = probe.assert_z_gte if alpha == probe.alpha else 0
            asked: Any = SimpleNamespace(alpha=alpha, assert_z_gte=least_z)
            one = calibrate(replace(criterion, balanced=balanced), asked, spec, context, 1.0)
            found.append((one.test.passed, one.num_items * len(one.test.draws)))
    return np.reshape(found, (len(cases), len(alphas), 2, 2))


def summary(steps: Steps, data: Path) -> str:
    def row(name: str, found: Floats) -> list[str]:
        passes = [f"{passed:.0f} of {len(found)}" for passed in found[..., 0].sum(0)]
        costs = [f"{own.mean():,.0f} ({np.median(own):,.0f})" for own in found[..., 1].T]
        return [name, *passes, *costs]

    def in_turn(views: Floats) -> list[tuple[Floats, Floats]]:
        turns = (trial % len(views) for trial in range(TRIALS))
        return [(views[at], np.delete(views, at, 0)) for at in turns]

    demo, topics = steps.result("draws/demo"), codes(mixed_prompts(data).values())
    real, *nulls = np.array(demo["views"])
    rows = [
        row("the demo adapter", replayed(demo, [(real, np.array(nulls))] * TRIALS, [0.01])[:, 0])
    ]
    planted, noise = [], []
    for stored in (steps.result(f"draws/noise/{seed}") for seed in NOISE_SEEDS):
        cases = in_turn(np.array(stored["views"]))
        noise.append(replayed(stored, cases, [0.01, 0.1]))
        moved = [
            (own * np.where(topics == at % (topics.max() + 1), PLANTED, 1), others)
            for at, (own, others) in enumerate(cases[: NULLS + 1])
        ]
        planted.append(replayed(stored, moved, [0.01]))
    rows.append(row("a planted topic", np.concatenate(planted)[:, 0]))
    rows.append(row("noise", np.concatenate(noise)[:, 0]))
    rows.append(row("noise, at `alpha` 0.1 with no least z", np.concatenate(noise)[:, 1]))
    header = ["Adapter", "Passes: random subset", "balanced"]
    return table([*header, "Prompts under nulls, mean (median): random", "balanced"], rows)


def main() -> int:
    arguments = parser_for(__doc__, "verdicts").parse_args()
    steps = Steps(arguments.work)
    measure_all(steps, arguments.data)
    print(summary(steps, arguments.data))
    return 0


if __name__ == "__main__":
    sys.exit(main())
