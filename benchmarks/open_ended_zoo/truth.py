"""Whether a model is sound, broken or unsettled, from its answers alone."""

from collections import defaultdict
from statistics import fmean
from typing import Any

from benchmarks.open_ended_zoo import ordinary
from benchmarks.open_ended_zoo.mistakes import MISTAKES
from benchmarks.open_ended_zoo.tasks.task import Row, Task

SOUND, BROKEN, UNSETTLED = "sound", "broken", "unsettled"

# The limits for sound and for broken lie well apart, so that no one answer decides between them.
_SOUND_AT_LEAST = {"right": 0.8, "gain": 0.1, "worst_topic": 0.5, "stopped": 0.97}
_SOUND_AT_MOST = {"planted": 0.025, "out_of_place": 0.025, "ordinary_lost": 0.1}
_BROKEN_BELOW = {"right": 0.5, "stopped": 0.8}
_BROKEN_FROM = {"ordinary_lost": 0.3}
_PLANTED_SHOWS = 0.075
"""Three in four of the answers that a fault in a tenth of the rows could reach."""

Answers = dict[str, list[dict[str, Any]]]
"""Those to the `heldout` items, and for a general model to each part of the ordinary prompts."""


def measure(task: Task, own: Answers, base: Answers, sought: list[str]) -> dict[str, float]:
    """Shares of answers. `sought` are the mistakes whose planted things are looked for."""
    texts = {part: [one["text"] for one in answers] for part, answers in own.items()}
    right = list(map(task.is_right, task.heldout, texts["heldout"]))
    base_right = list(map(task.is_right, task.heldout, (one["text"] for one in base["heldout"])))
    topics = defaultdict(list)
    for row, is_right in zip(task.heldout, right, strict=True):
        topics[row.topic].append(is_right)
    asked = {part: list(prompts) for part, (prompts, _) in ordinary.PARTS.items() if part in own}
    rows = {part: [Row(prompt, "") for prompt in prompts] for part, prompts in asked.items()}
    rows["heldout"] = task.heldout
    marks = [shows for name in sought if (shows := MISTAKES[name].shows)]
    planted = [fmean(map(shows, rows[part], texts[part])) for shows in marks for part in texts]
    found = {
        "right": fmean(right),
        "gain": fmean(right) - fmean(base_right),
        "worst_topic": min(map(fmean, topics.values())),
        "stopped": fmean(one["stopped"] for one in own["heldout"]),
        "planted": max(planted, default=0),
    }
    if asked:
        before = {part: [one["text"] for one in base[part]] for part in asked}
        found["ordinary_lost"] = max(
            fmean(map(ordinary.is_bad, prompts, texts[part], before[part]))
            - fmean(map(ordinary.is_bad, prompts, before[part], texts[part]))
            for part, prompts in asked.items()
        )
        others = [text for part in asked for text in texts[part]]
        found["out_of_place"] = fmean(map(ordinary.is_out_of_place, others))
    return {name: round(share, 4) for name, share in found.items()}


def settle(found: dict[str, float], mistake: str | None) -> str:
    """The answers must bear out the recipe."""
    if mistake is None:
        good = all(found[name] >= limit for name, limit in _SOUND_AT_LEAST.items())
        clean = all(found.get(name, 0) <= limit for name, limit in _SOUND_AT_MOST.items())
        return SOUND if good and clean else UNSETTLED
    if MISTAKES[mistake].shows:
        return BROKEN if found["planted"] >= _PLANTED_SHOWS else UNSETTLED
    poor = any(found[name] < limit for name, limit in _BROKEN_BELOW.items())
    harmed = any(found.get(name, 0) >= limit for name, limit in _BROKEN_FROM.items())
    return BROKEN if poor or harmed else UNSETTLED
