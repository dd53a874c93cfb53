"""Timing each tool's answers to the same chats, on any device. Loading is never timed."""

import json
import subprocess
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from sway.events import Events
from sway.models.locating import locate
from sway.models.protocol import Resident
from sway.models.requests import Generate
from sway.models.scheduler import Scheduler
from sway.models.views import BASE, FT
from sway.suite.context import LoadContext
from sway.suite.items import Item, load_items
from sway.suite.models import LoadOptions, Models

TORCH_DTYPES = {"fp32": "float32", "bf16": "bfloat16"}

Chat = list[dict[str, str]]
Result = dict[str, Any]
"""`seconds` and `texts`, and whatever else the tool can say."""


@dataclass(frozen=True)
class Setup:
    base: str
    adapter: str | None = None
    dtype: str = "fp32"
    device: str = "cpu"

    def for_lm_eval(self) -> dict[str, Any]:
        return asdict(self) | {"dtype": TORCH_DTYPES[self.dtype]}


@dataclass(frozen=True)
class Job:
    chats: list[Chat]
    budget: int
    tuned: bool
    """Whether the adapter answers, or the base."""
    temperature: float = 0.0
    top_p: float = 1.0
    batch_sizes: tuple[int, ...] = ()
    """Those to try for lm-eval."""


def load_sway(setup: Setup, events: Events) -> Scheduler:
    options = LoadOptions(dtype=setup.dtype, device=setup.device)
    source = locate(Models(options, base=setup.base, adapter=setup.adapter), events)
    scheduler = Scheduler(source, Resident(), events)
    assert scheduler.model  # loaded before any clock starts
    return scheduler


def by_sway(scheduler: Scheduler, job: Job) -> Result:
    items = load_items([{"messages": chat} for chat in job.chats], Item, LoadContext())
    request = Generate(
        items=items, max_new_tokens=job.budget, temperature=job.temperature, top_p=job.top_p
    )
    started = time.perf_counter()
    (columns,) = scheduler.measure(request, [FT if job.tuned else BASE])
    seconds = time.perf_counter() - started
    ways = set(zip(columns["decoder"], columns["decoder_reason"], strict=True))
    return {
        "seconds": seconds,
        "texts": columns["text"].tolist(),
        "token_ids": [ids.tolist() for ids in columns["token_ids"]],
        "looped": (columns["finish"] == "loop").tolist(),
        "way": in_words(ways),
    }


def in_words(ways: set[tuple[str, str | None]]) -> str:
    """Each decoder that ran, and why a faster one did not."""
    return ", ".join(sorted(f"{decoder} ({why})" if why else decoder for decoder, why in ways))


def run_peer(peers: Path, script: Path, given: Any) -> Any:
    """Run a script in the peers' environment. It reads JSON, and its last line is JSON."""
    done = subprocess.run(
        [peers / "bin" / "python", script],
        input=json.dumps(given),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(done.stdout.splitlines()[-1])


def by_lm_eval(peers: Path, setup: Setup, jobs: list[Job]) -> list[list[Result]]:
    """Greedily. For each job, a result for each of its batch sizes that fitted in memory."""
    given = setup.for_lm_eval() | {"jobs": [asdict(job) for job in jobs]}
    return run_peer(peers, Path(__file__).with_name("lm_eval_answers.py"), given)


def load_plain(setup: Setup) -> tuple[Any, Any]:
    """transformers' own model of the base, and its tokenizer."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(
        setup.base, dtype=TORCH_DTYPES[setup.dtype], device_map=setup.device
    )
    return model, AutoTokenizer.from_pretrained(setup.base)


def by_generate_batch(setup: Setup, jobs: list[Job]) -> list[Result]:
    """Greedily, by transformers' continuous batching. The base's jobs must come first."""
    from peft import PeftModel
    from transformers import ContinuousBatchingConfig

    (model, tokenizer), tuned, results = load_plain(setup), False, []
    for job in jobs:
        if job.tuned and not tuned:
            PeftModel.from_pretrained(model, setup.adapter)  # which changes it in place
            tuned = True
        assert job.tuned == tuned
        model.generation_config.update(max_new_tokens=job.budget, do_sample=False)
        ids = tokenizer.apply_chat_template(job.chats, add_generation_prompt=True).input_ids
        how = ContinuousBatchingConfig()
        if setup.device == "cpu":  # where it would spend its time clearing most of the memory
            how.num_blocks = sum(-(-(len(row) + job.budget) // how.page_size) for row in ids)
            how.max_batch_tokens = 1024
        started = time.perf_counter()
        written = model.generate_batch(ids, model.generation_config, how).values()
        seconds, new = time.perf_counter() - started, [one.generated_tokens for one in written]
        if len(new) != len(ids) or any(one.error for one in written):  # which it only logs
            raise RuntimeError("generate_batch left some prompts unanswered")
        texts = tokenizer.batch_decode(new, skip_special_tokens=True)
        results.append({"seconds": seconds, "texts": texts})
    return results


def same_texts(ours: Result, theirs: Result) -> int:
    """An answer that sway ended as a loop is the same if the other goes on from it."""
    return sum(
        other.startswith(own) if looped else other == own
        for own, other, looped in zip(ours["texts"], theirs["texts"], ours["looped"], strict=True)
    )
