"""Train the Matryoshka SAE of suites/hierarchy.yaml, on sentences that the suite does not read."""

from pathlib import Path

import numpy as np
import torch
from write_texts import GRADED, sentences

from sway.events import Events
from sway.models.locating import locate
from sway.models.protocol import Resident
from sway.models.requests import Activations
from sway.models.sae.training import Schedule, save_topk, train, untrained
from sway.models.scheduler import Scheduler
from sway.models.views import BASE
from sway.suite.context import LoadContext
from sway.suite.items import Item, load_items
from sway.suite.models import LoadOptions, Models

HOOK = "blocks.2.hook_resid_post"
BLOCKS = [32, 128, 768]
ACTIVE = 12

if __name__ == "__main__":
    models, events = Models(LoadOptions(), base="EleutherAI/pythia-70m-deduped"), Events()
    scheduler = Scheduler(locate(models, events), Resident(), events)
    texts = load_items(sentences(GRADED + 3000)[GRADED:], Item, LoadContext())
    (columns,) = scheduler.measure(Activations(items=texts, hooks=(HOOK,)), [BASE])
    x = np.concatenate(list(columns[HOOK]))
    rows, rng = np.arange(len(x)), np.random.default_rng(0)
    schedule = Schedule(updates=2500, learning_rate=2e-3, blocks=BLOCKS)
    sae = train(untrained(x, rows, BLOCKS[-1], ACTIVE, rng), x, rows, schedule, rng)
    save_topk(sae, Path(__file__).with_name("pythia-70m"), HOOK, BLOCKS, torch.float16)
