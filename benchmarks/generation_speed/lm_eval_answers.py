"""Run by lm-eval's own Python: time its `generate_until`. Loading is not timed.

Reads a job from stdin and writes the result to stdout, both as JSON.
"""

import json
import sys
import time

from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

job = json.load(sys.stdin)
model = HFLM(
    job["base"], peft=job["adapter"], dtype="float32", device="cpu", batch_size=job["batch_size"]
)
how = {"until": [], "max_gen_toks": job["budget"], "do_sample": False}
prompts = map(model.apply_chat_template, job["chats"])
requests = [Instance("generate_until", {}, (prompt, how), 0) for prompt in prompts]
started = time.perf_counter()
texts = model.generate_until(requests, disable_tqdm=True)
print(json.dumps({"seconds": time.perf_counter() - started, "texts": texts}))
