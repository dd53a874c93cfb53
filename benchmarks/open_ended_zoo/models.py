"""The models whose truth is known, and the order in which to judge them."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.open_ended_zoo.recipes import RUNS, Run
from benchmarks.open_ended_zoo.truth import UNSETTLED
from benchmarks.shared.steps import Steps


@dataclass(frozen=True)
class Model:
    run: Run
    step: int
    truth: str

    @property
    def name(self) -> str:
        return f"{self.run.name}-{self.step}"

    def run_folder(self, steps: Steps) -> Path:
        return steps.folder / "runs" / self.run.name


def made(steps: Steps) -> list[Model]:
    return [
        Model(run, step, found["truth"])
        for run in RUNS
        for step in run.checkpoints
        if (found := steps.result(f"truth/{run.name}-{step}"))
    ]


def settled(steps: Steps) -> list[Model]:
    return [model for model in made(steps) if model.truth != UNSETTLED]


def mixed(models: list[Model]) -> list[Model]:
    """Any first part has about the whole's shares of sound, broken, general and each kind."""
    for key in (
        lambda model: model.run,
        lambda model: (model.truth, model.run.kind),
        lambda model: (model.truth, model.run.general),
    ):
        models = _spread(models, key)
    return models


def _spread(models: list[Model], key: Callable[[Model], Hashable]) -> list[Model]:
    """Each group keeps its order, and is spread evenly over the whole."""
    groups = defaultdict(list)
    for model in models:
        groups[key(model)].append(model)
    place = {
        model: (at + (number + 0.5) / len(groups)) / len(group)
        for number, group in enumerate(groups.values())
        for at, model in enumerate(group)
    }
    return sorted(models, key=place.get)
