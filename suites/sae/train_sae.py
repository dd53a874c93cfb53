"""Train the Matryoshka SAE of suites/hierarchy.yaml, on sentences that the suite does not read."""

from pathlib import Path

import numpy as np
import torch
from write_texts import GRADED, sentences

from sway.backends.lm.loading import load
from sway.backends.lm.sources import locate
from sway.backends.lm.views import BASE
from sway.backends.sae.capture import capture
from sway.backends.sae.tokens import AfterFirst
from sway.backends.sae.training import Schedule, save_topk, train, untrained
from sway.events import Events
from sway.suite.context import Context
from sway.suite.items import load_items
from sway.suite.rows import Item
from sway.suite.spec import LoadOptions, Models

HOOK = "blocks.2.hook_resid_post"
BLOCKS = [32, 128, 768]
ACTIVE = 12

if __name__ == "__main__":
    models, events = Models(LoadOptions(), "EleutherAI/pythia-70m-deduped"), Events()
    model = load(locate(models, events), models.options, [], events)
    texts = load_items(sentences(GRADED + 3000)[GRADED:], Item, Context())
    x = capture(model, AfterFirst(items=texts), BASE, [HOOK]).activations[HOOK]
    rows, rng = np.arange(len(x)), np.random.default_rng(0)
    schedule = Schedule(updates=2500, learning_rate=2e-3, blocks=BLOCKS)
    sae = train(untrained(x, rows, BLOCKS[-1], ACTIVE, rng), x, rows, schedule, rng)
    save_topk(sae, Path(__file__).with_name("pythia-70m"), HOOK, BLOCKS, torch.float16)
