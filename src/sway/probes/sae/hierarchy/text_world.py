"""A second planted world, with texts and with decoder rows that hold one another.

Beside each fault lies a true edge that resembles it, which a careless detector would cut.
"""

import numpy as np
from scipy.sparse import csr_array

from sway.models.sae.activations import SaeActivations
from sway.probes.sae.hierarchy.world import World

WIDTH = 64
BLOCKS = (16, 40, 56)
_TEXTS, _LENGTH, _TOPIC_TEXTS = 200, 40, 10

# Latents, by dictionary index.
TREE = tuple((parent, 16 + 3 * parent + n) for parent in range(3) for n in range(3))
SKIPPING = (3, 40)
"""Its child lies two blocks on."""
LINEAGE = ((4, 25), (25, 41), (4, 41))
"""The grandchild's row holds both its elders', as a composed child's does."""
TWO_PARENTS = ((5, 26), (6, 26))
"""The child fires exactly where both do, but has a direction of its own."""
PARTLY_HELD = (7, 27)
"""The child's row holds its parent's, but the parent still fires."""
TOPICAL = (8, 28)
"""The parent fires on most tokens of its own texts, and the child only with it."""
THROUGHOUT = (9, 29)
"""The parent fires on every token of its own texts."""
GENUINE = (*TREE, SKIPPING, *LINEAGE, *TWO_PARENTS, PARTLY_HELD, TOPICAL, THROUGHOUT)

ABSORBED = (10, 30)
TOPIC = (11, 31)
COMPOSED = ((12, 32), (13, 32))
COMPOSED_INSTEAD = ((14, 33), (15, 33))
"""This child fires in place of its two parents."""


def build(seed: int) -> World:
    rng = np.random.default_rng(seed)
    tokens = _TEXTS * _LENGTH
    fires = np.zeros((tokens, BLOCKS[-1]), dtype=bool)
    doc_ids = np.arange(tokens) // _LENGTH
    for topic, ((parent, child), rate) in enumerate(
        [(TOPIC, 0.7), (TOPICAL, 0.7), (THROUGHOUT, 1)]
    ):
        inside = doc_ids // _TOPIC_TEXTS == topic
        fires[:, parent] = inside & (rng.random(tokens) < rate)
        allowed = inside if (parent, child) == TOPIC else fires[:, parent]
        fires[:, child] = allowed & (rng.random(tokens) < 0.35)
    free = iter(rng.permutation(np.flatnonzero(doc_ids >= 3 * _TOPIC_TEXTS)))

    def plant(*together: int) -> None:
        fires[np.ix_([next(free) for _ in range(80)], together)] = True

    for link in (*TREE, SKIPPING, PARTLY_HELD, LINEAGE[0], (4, 25, 41), (5, 6, 26), (12, 13, 32)):
        plant(*link)
    for latent in np.flatnonzero(~fires[: 3 * _TOPIC_TEXTS * _LENGTH].any(0)).tolist():
        if latent < BLOCKS[0] or not fires[:, latent].any():
            plant(latent)

    own = rng.standard_normal((BLOCKS[-1], WIDTH))
    own /= np.linalg.norm(own, axis=1, keepdims=True)
    w_dec = own.copy()
    for parent, child in (ABSORBED, PARTLY_HELD, *LINEAGE[1:]):
        w_dec[child] += 1.25 * own[parent]
    for (one, child), (other, _) in (COMPOSED, COMPOSED_INSTEAD):
        w_dec[child] = own[one] + own[other] + 0.3 * own[child]
    w_dec /= np.linalg.norm(w_dec, axis=1, keepdims=True)
    latents = fires * rng.uniform(1, 2, fires.shape)
    source = SaeActivations(
        resid=latents @ w_dec + rng.normal(0, 0.1, (tokens, WIDTH)),
        token_ids=rng.zipf(1.2, tokens) % 5000,
        doc_ids=doc_ids,
        w_dec=w_dec,
        b_dec=np.zeros(WIDTH),
        latents=lambda: iter([csr_array(latents)]),
    )
    return World(latents, source)
