"""Save an SAE as `dictionary_drift` does, for sae-lens to read in `make test-sae-files`."""

import sys
from pathlib import Path

import numpy as np

from sway.models.sae.training import Schedule, save_topk, train, untrained

rng, rows = np.random.default_rng(0), np.arange(500)
x = rng.standard_normal((len(rows), 12)).astype(np.float32)
sae = train(untrained(x, rows, 48, 6, rng), x, rows, Schedule(50, blocks=[8, 48]), rng)
save_topk(sae, Path(sys.argv[1], "sway"), "blocks.1.hook_resid_post", [8, 48], model="gpt2")
