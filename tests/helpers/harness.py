"""Short ways to drive sway from a test."""

import json
from importlib.metadata import EntryPoint
from pathlib import Path

import torch
import yaml
from typer.testing import CliRunner

import sway
from sway.cli import app
from sway.events import Events
from sway.models.hf.batching import Batch, Piece
from sway.models.hf.tokens import Encoded
from sway.models.locating import locate
from sway.models.protocol import Resident
from sway.models.requests import NextTokenDivergence
from sway.models.scheduler import Scheduler
from sway.suite import registry
from sway.suite.context import LoadContext
from sway.suite.items import Item, load_items
from sway.suite.models import LoadOptions, Models

DEVICE = "cpu"
"""Set by pytest's `--device`. A suite says `auto`, which finds a GPU by itself."""


def write_suite(folder, *probes, adapter=None, **top):
    """Probes are named after their kind unless they have a name."""
    if adapter is not None:
        top["models"] = {"ft": {"adapter": adapter}}
    data = {**top, "suite": [{"name": probe["kind"], **probe} for probe in probes]}
    path = Path(folder, "suite.yaml")
    path.write_text(yaml.safe_dump(json.loads(json.dumps(data, default=str)), sort_keys=False))
    return path


def run(folder, *probes, **top):
    return sway.run(write_suite(folder, *probes, **top))


def cli(*arguments):
    return CliRunner().invoke(app, [str(a) for a in arguments], env={"COLUMNS": "80"})


def items(rows, row_type=Item, context=None):
    return load_items(rows, row_type, context or LoadContext())


def divergence(rows, **options):
    return NextTokenDivergence(items=items(rows), **options)


def open_model(adapter=None, base=None, checkpoint=None, **options):
    """The loaded model, with its events, its scheduler and `measure(request, views)[view]`."""
    names = {"adapter": adapter, "base": base, "checkpoint": checkpoint}
    options.setdefault("device", DEVICE)
    models = Models(LoadOptions(**options), **{k: v and str(v) for k, v in names.items()})
    events = Events()
    scheduler = Scheduler(locate(models, events), Resident(), events)
    model = scheduler.model
    assert options["device"] in ("auto", model.base.device.type)
    model.events, model.scheduler = events, scheduler
    model.measure = lambda asked, views: dict(
        zip(views, scheduler.measure(asked, views), strict=True)
    )
    return model


def view_logits(model, view, ids):
    """sway's logits for one sequence, at every position, on the CPU."""
    ids = torch.tensor(ids).numpy()
    piece = Piece(0, Encoded(ids, torch.arange(len(ids)).numpy()), 0, len(ids))
    with model.view(view):
        return model.logits(Batch([[piece]])).cpu().double()


def install(monkeypatch, **kinds):
    """Register probe classes, as a plugin's entry points would."""
    entries = {
        name: [EntryPoint(name, f"{kind.__module__}:{kind.__name__}", registry.GROUP)]
        for name, kind in kinds.items()
    }
    installed = registry._entry_points()
    monkeypatch.setattr(registry, "_entry_points", lambda: installed | entries)
