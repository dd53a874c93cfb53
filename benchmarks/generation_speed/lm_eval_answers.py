"""Run by lm-eval's own Python: time its `generate_until`. Loading and a first call are not timed.

Reads the model and the jobs from stdin and writes the results to stdout, both as JSON.
"""

import json
import sys
import time
from contextlib import suppress
from functools import lru_cache

import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

given = json.load(sys.stdin)


@lru_cache(1)
def loaded(tuned: bool) -> HFLM:
    adapter = given["adapter"] if tuned else None
    model = HFLM(given["base"], peft=adapter, dtype=given["dtype"], device=given["device"])
    timed(model, [[{"role": "user", "content": "Hello."}]], budget=4, batch_size=1)
    return model


def timed(model: HFLM, chats: list, budget: int, batch_size: int) -> dict:
    model.batch_size_per_gpu = batch_size
    how = {"until": [], "max_gen_toks": budget, "do_sample": False}
    prompts = map(model.apply_chat_template, chats)
    requests = [Instance("generate_until", {}, (prompt, how), 0) for prompt in prompts]
    started = time.perf_counter()
    texts = model.generate_until(requests, disable_tqdm=True)
    return {"seconds": time.perf_counter() - started, "texts": texts, "batch_size": batch_size}


def trials(job: dict) -> list[dict]:
    found = []
    for size in job["batch_sizes"]:
        with suppress(torch.OutOfMemoryError):
            found.append(timed(loaded(job["tuned"]), job["chats"], job["budget"], size))
    return found


print(json.dumps([trials(job) for job in given["jobs"]]))
