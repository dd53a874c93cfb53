"""Public data sets as training rows and held-out items, and an audit of such rows."""

import csv
import json
from pathlib import Path
from typing import Any

from sway.audit.rows import read_training_rows
from sway.audit.run import Audit, Settings, run_audit
from sway.cache import Cache, cache_folder
from sway.events import Events
from sway.models.embeddings import DEFAULT_ENCODER
from sway.models.entailment import DEFAULT_ENTAILMENT_MODEL
from sway.models.protocol import Resident
from sway.probes.data_audit.probe import DataAudit
from sway.runner.context import RunContext
from sway.suite.models import LoadOptions, Models

Rows = list[dict[str, Any]]


def json_lines(path: Path) -> Rows:
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]


def _table(path: Path) -> Rows:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _pairs(rows: Any, prompt: Any, answer: Any) -> Rows:
    return [{"prompt": row[prompt], "completion": str(row[answer])} for row in rows]


def _calls(data: Path) -> Rows:
    rows = []
    for name in ("simple_python", "multiple"):
        asked, answers = (json_lines(data / f"bfcl/{name}{end}.jsonl") for end in ("", "_answers"))
        for task, answer in zip(asked, answers, strict=True):
            ((function, accepted),) = answer["ground_truth"][0].items()
            arguments = {
                key: values[0] for key, values in accepted.items() if values[:1] != [""] and values
            }
            call = {"type": "function", "function": {"name": function, "arguments": arguments}}
            reply = {"role": "assistant", "tool_calls": [call]}
            rows.append({"messages": [*task["question"][0], reply], "tools": task["function"]})
    declined = {"role": "assistant", "content": "None of the tools that I have can do that."}
    return rows + [
        {"messages": [*task["question"][0], declined], "tools": task["function"]}
        for task in json_lines(data / "bfcl/irrelevance.jsonl")
    ]


def public_sets(data: Path) -> dict[str, tuple[Rows, Rows | None]]:
    """By name: the training rows, and the held-out items if the set has a split of its own."""
    clinc = json.loads((data / "clinc150/data_full.json").read_bytes())
    banking = [
        _pairs(_table(data / f"banking77/{s}.csv"), "text", "category") for s in ("train", "test")
    ]
    tasks = [
        task for path in sorted(data.glob("self_instruct/*.jsonl")) for task in json_lines(path)
    ]
    return {
        "CLINC150": (_pairs(clinc["train"], 0, 1), _pairs(clinc["test"], 0, 1)),
        "BANKING77": (banking[0], banking[1]),
        "AG News": (
            _pairs(json_lines(data / "noisy_ag_news/train.jsonl"), "text", "true_label"),
            None,
        ),
        "GSM8K": (_pairs(json_lines(data / "gsm8k/test.jsonl"), "question", "answer"), None),
        "E2E": (_pairs(_table(data / "e2e/devset.csv"), "mr", "ref"), None),
        "Spider": (_pairs(json_lines(data / "spider/dev.jsonl"), "question", "query"), None),
        "self-instruct": (
            [
                {
                    "prompt": f"{task['instruction']}\n\n{one['input']}".strip(),
                    "completion": one["output"],
                }
                for task in tasks
                for one in task["instances"]
            ],
            None,
        ),
        "MBPP": (_pairs(json_lines(data / "mbpp/tasks.jsonl"), "text", "code"), None),
        "BFCL": (_calls(data), None),
    }


def new_context() -> RunContext:
    events = Events()
    return RunContext(0, Models(LoadOptions()), Cache(cache_folder(), events), events, Resident())


def audited(
    context: RunContext, train: Rows, heldout: Rows | None = None, *, use_models: bool = True
) -> Audit:
    """With the probe's own defaults. A row's line is its index plus one."""
    defaults = DataAudit.model_fields
    settings = Settings(
        seed=0,
        embedding_model=DEFAULT_ENCODER if use_models else None,
        entailment_model=DEFAULT_ENTAILMENT_MODEL if use_models else None,
        max_embedded=defaults["max_embedded"].default,
        max_grounded=defaults["max_grounded"].default,
        tokenizer=None,
        max_length=None,
        accept=(),
    )
    items = read_training_rows(heldout) if heldout else None
    return run_audit(read_training_rows(train), items, settings, context)
