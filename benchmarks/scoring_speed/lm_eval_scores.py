"""Run by lm-eval's own Python: time its log-likelihoods on a base and its adapter.

Reads a job from stdin and writes the result to stdout, both as JSON. Loading is not timed.
"""

import json
import sys
import time

from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

job = json.load(sys.stdin)
requests = [Instance("loglikelihood", {}, tuple(pair), 0) for pair in job["pairs"]]
options = {
    "pretrained": job["base"],
    "dtype": job.get("dtype", "float32"),
    "device": job.get("device", "cpu"),
}
models = [HFLM(**options), HFLM(**options, peft=job["adapter"])]


def scored(model: HFLM, batch_size: int) -> tuple[float, list[float]]:
    model.batch_size_per_gpu = batch_size
    started = time.perf_counter()
    results = model.loglikelihood(requests, disable_tqdm=True)
    return time.perf_counter() - started, [score for score, _ in results]


trials = {size: scored(models[0], size) for size in job["batch_sizes"]}
best = min(trials, key=lambda size: trials[size][0])
(base_seconds, base), (ft_seconds, ft) = trials[best], scored(models[1], best)
result = {"batch_size": best, "seconds": base_seconds + ft_seconds, "base": base, "view": ft}
print(json.dumps({**result, "trials": {size: trial[0] for size, trial in trials.items()}}))
