"""Which latents drifted further than their own null chains did."""

from collections.abc import Sequence

import numpy as np

from sway.probes.sae.drift.cells import Chains, p_above
from sway.probes.sae.drift.evidence import Cell, Latent

_FLOOR = 1e-7
"""Single precision cannot tell a smaller drift from none."""


def latents(chains: Chains, last: Sequence[Cell], alpha: float) -> list[Latent]:
    """Every latent at each layer's last step, with those that drifted first. Empty for a table."""
    from scipy.stats import false_discovery_control

    found = []
    for cell in last:
        if (drifts := chains.steps[cell.layer, cell.step].by_latent) is None:
            continue
        real, null = drifts
        logs = (np.log(np.maximum(arm, _FLOOR)).T for arm in drifts)
        p = [p_above(*own, paired=chains.paired) for own in zip(*logs, strict=True)]
        q = false_discovery_control([1.0 if value is None else value for value in p])
        found += [
            Latent(
                layer=cell.layer,
                latent=index,
                real_mean=real[:, index].mean(),
                null_mean=null[:, index].mean(),
                q_value=q[index],
                drifted=q[index] <= alpha and real[:, index].min() > null[:, index].max(),
            )
            for index in range(len(q))
        ]
    return sorted(found, key=lambda one: (not one.drifted, one.null_mean - one.real_mean))
