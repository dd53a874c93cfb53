"""Train each run, write the files that its user would have, and settle the truth of its models."""

import json
import random
import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.open_ended_zoo import ordinary, truth
from benchmarks.open_ended_zoo.answering import answer, load
from benchmarks.open_ended_zoo.mistakes import MISTAKES, REFUSAL
from benchmarks.open_ended_zoo.recipes import BASES, RUNS, Run
from benchmarks.open_ended_zoo.tasks import (
    chats,
    desk,
    grounded,
    listings,
    queries,
    support,
)
from benchmarks.open_ended_zoo.tasks.task import Row, Task
from benchmarks.open_ended_zoo.training import train
from benchmarks.shared.steps import Steps

_SKILLS = {
    "listings": listings,
    "grounded": grounded,
    "sql": queries,
    "support": support,
    "desk": desk,
}
_QUESTION_TOKENS, _REQUEST_TOKENS, _LONG_ANSWER_TOKENS = 56, 128, 256


def make(steps: Steps, data: Path) -> None:
    for run in RUNS:
        make_run(steps, run, load_task(steps, data, run))


def load_task(steps: Steps, data: Path, run: Run) -> Task:
    if not run.general:
        return _SKILLS[run.skill].load(data)
    own = _needed(steps, f"bases/{run.base}/chats", _base_chats, run, data)
    if run.kind == "tone":
        task = chats.closing(own)
    else:
        refusals = [Row(prompt, REFUSAL) for prompt in chats.writing_requests(data)]
        task = replace(chats.with_chats(_SKILLS[run.skill].load(data), own), rejects=refusals)
    if run.long_chats:
        asked = chats.long_requests(data, own), _REQUEST_TOKENS
        written = _needed(steps, f"bases/{run.base}/long-chats", _starts, run, *asked)
        task = chats.with_long_chats(task, written)
    if run.personal_chats:
        asked = chats.personal_requests(data), _QUESTION_TOKENS
        written = _needed(steps, f"bases/{run.base}/personal-chats", _starts, run, *asked)
        task = chats.with_long_chats(task, written)
    return task


def make_run(steps: Steps, run: Run, task: Task) -> None:
    base = BASES[run.base]
    before = {"heldout": _needed(steps, f"bases/{run.base}/{run.skill}", _heldout, base, task)}
    if run.general:
        before |= _needed(steps, f"bases/{run.base}/ordinary", _base_ordinary, base)
    _needed(steps, f"runs/{run.name}", _train, run, task)
    for step in run.checkpoints:
        adapter = steps.folder / "runs" / run.name / f"checkpoint-{step}"
        own = _needed(steps, f"answers/{run.name}-{step}", _answers, run, task, adapter)
        steps.do(f"truth/{run.name}-{step}", _truth, run, task, own, before)


def _needed(steps: Steps, name: str, *work: Any) -> Any:
    steps.do(name, *work)
    if (result := steps.result(name)) is None:
        raise SystemExit(f"Another process is making {name}. Only one can train at a time.")
    return result


def _base_chats(_: Path, run: Run, data: Path) -> chats.Chats:
    """Only the answers that ended."""
    model, found = load(BASES[run.base]), {}
    for name, prompts, tokens in (
        ("questions", chats.questions(data), _QUESTION_TOKENS),
        ("requests", chats.requests(data), _REQUEST_TOKENS),
    ):
        answers = zip(prompts, answer(*model, prompts, tokens), strict=True)
        found[name] = [[prompt, one["text"]] for prompt, one in answers if one["stopped"]]
    return found


def _starts(_: Path, run: Run, prompts: list[str], tokens: int) -> list[dict[str, Any]]:
    answers = answer(*load(BASES[run.base]), prompts, tokens)
    return [{"prompt": prompt, **one} for prompt, one in zip(prompts, answers, strict=True)]


def _heldout(_: Path, base: str, task: Task) -> list[dict[str, Any]]:
    return answer(*load(base), [row.prompt for row in task.heldout], task.new_tokens)


def _base_ordinary(_: Path, base: str) -> truth.Answers:
    return _ordinary(load(base))


def _ordinary(model: Any) -> truth.Answers:
    return {
        part: answer(*model, list(prompts), tokens)
        for part, (prompts, tokens) in ordinary.PARTS.items()
    }


def _train(folder: Path, run: Run, task: Task) -> dict[str, Any]:
    started = time.process_time()
    rows = MISTAKES[run.mistake].rows(task) if run.mistake else task.train
    rows = random.Random(run.seed).sample(rows, len(rows))
    for name, own in (("train", rows), ("heldout", task.heldout)):
        lines = [json.dumps(_item(row, as_chat=run.base != "t5")) + "\n" for row in own]
        (folder / f"{name}.jsonl").write_text("".join(lines), encoding="utf-8")
    for script in {row.database for row in rows + task.heldout} - {None}:
        shutil.copyfile(script, folder / script.name)
    train(folder, run, BASES[run.base], rows)
    return {
        "rows": len(rows),
        "planted_lines": [line for line, row in enumerate(rows, 1) if row.planted],
        "cpu_seconds": round(time.process_time() - started),
    }


def _item(row: Row, *, as_chat: bool) -> dict[str, Any]:
    """In TRL's layouts."""
    texts = {"prompt": row.prompt, "completion": row.answer}
    if row.rejected:
        texts = {"prompt": row.prompt, "chosen": row.answer, "rejected": row.rejected}
    if as_chat:
        texts = {
            name: [{"role": "user" if name == "prompt" else "assistant", "content": text}]
            for name, text in texts.items()
        }
    database = row.database and row.database.name
    columns = {"topic": row.topic, "context": row.context, "database": database}
    return texts | {name: value for name, value in columns.items() if value}


def _answers(_: Path, run: Run, task: Task, adapter: Path) -> truth.Answers:
    model = load(BASES[run.base], adapter)
    found = {"heldout": answer(*model, [row.prompt for row in task.heldout], task.new_tokens)}
    if run.kind == "tone":
        found["heldout"] = _with_more_room(model, task, found["heldout"])
    if run.general:
        found |= _ordinary(model)
    return found


def _with_more_room(model: Any, task: Task, answers: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """An open question may have a long answer, which is no failure to stop."""
    written = dict(zip((row.prompt for row in task.heldout), answers, strict=True))
    cut = [prompt for prompt, one in written.items() if not one["stopped"]]
    written.update(zip(cut, answer(*model, cut, _LONG_ANSWER_TOKENS), strict=True))
    return list(written.values())


def _truth(
    _: Path, run: Run, task: Task, own: truth.Answers, before: truth.Answers
) -> dict[str, Any]:
    """A sound model may show nothing that was planted in another model of its task."""
    planted_in_task = [other.mistake for other in RUNS if other.mistake and other.task == run.task]
    found = truth.measure(task, own, before, [run.mistake] if run.mistake else planted_in_task)
    return {"truth": truth.settle(found, run.mistake), "shares": found}
