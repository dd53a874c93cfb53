"""What the repaired adapter is trained on, and the plain scaling that it has to beat."""

import numpy as np

from sway.models.requests import Generate, LogLikelihood, as_written
from sway.models.views import BASE, FT, View
from sway.probes.generation.task_accuracy import TaskAccuracy
from sway.repair.fitting import ITEMS_A_STEP, Lesson
from sway.repair.job import Job
from sway.runner.context import RunContext
from sway.scorers.reading.answer import read_answers
from sway.scorers.scoring import Scoring
from sway.suite.items import Item, Items

_KEPT_TOKENS = 24
"""Of the base's answer to each kept prompt. A format is imposed from the first."""
_SCALES = (0.75, 0.5, 0.25)


def lessons(job: Job, context: RunContext, *, from_references: bool) -> list[Lesson]:
    parts = (job.task.fit, job.task.select)
    if job.has_answers:
        fit, select = (Items([i.answered("") for i in part], part.places) for part in parts)
        plain = not all(item.is_chat for item in fit)
        found = [
            Lesson(fit, select, "references" if from_references else "original", add_eos=plain)
        ]
    else:
        found = [Lesson(*parts, "original")]
    kept = (job.keep.fit, job.keep.select)
    texts = [part.take(n for n, item in enumerate(part) if item.has_answer) for part in kept]
    asked = [part.take(n for n, item in enumerate(part) if not item.has_answer) for part in kept]
    if not (job.own_keep or job.has_answers or context.provenance.chat_template):
        asked = [part.take([]) for part in asked]
    most = ITEMS_A_STEP * job.steps
    chats = [
        _as_the_base_answers(part.take(range(min(most, len(part)))), context) for part in asked
    ]
    return found + [Lesson(fit, select, "base") for fit, select in (texts, chats) if fit]


def _as_the_base_answers(prompts: Items[Item], context: RunContext) -> Items[Item]:
    if not prompts:
        return prompts
    request = Generate(items=prompts, truncate=True, max_new_tokens=_KEPT_TOKENS, as_questions=True)
    return as_written(prompts, context.measure(request, BASE))


def best_scale(job: Job, context: RunContext) -> float:
    """The least strength that keeps the task on `select`; failing that, the one that keeps most."""
    select = job.task.select

    def task(view: View) -> float:
        if not job.has_answers:
            gain = context.measure(LogLikelihood(items=select, truncate=True), view)["gain"]
            return float(gain.mean())
        probe = TaskAccuracy.model_construct(name="select", target=select, truncate=True)
        answers = read_answers(context.measure(probe.request, view))
        return float(np.nan_to_num(Scoring.of(select).values(context, answers)).mean())

    whole = task(FT)
    least = whole - job.tolerance * (1 if job.has_answers else abs(whole))
    scores = {}
    for scale in _SCALES:
        scores[scale] = task(View(scale))
        if scores[scale] < least:
            break
    enough = [scale for scale, score in scores.items() if score >= least and score > 0]
    return min(enough) if enough else _SCALES[int(np.argmax([*scores.values()]))]
