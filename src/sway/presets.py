"""The one starter suite. `check` runs it, `init` writes it down, and `repair` is judged by it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sway.errors import InputError
from sway.heldout import TARGET, TRIPLES, HeldOut
from sway.probes.accuracy.choosing import KNOWN_COLUMNS
from sway.probes.generation.validity import infer_schema
from sway.probes.likelihood.common import GENERAL_PACK
from sway.probes.likelihood.leakage import Leakage
from sway.probes.likelihood.preference_flip import Triple
from sway.probes.robustness.probe import Robustness
from sway.probes.side_effects.probe import FEWEST_FOR_A_PASS
from sway.results.report import Task
from sway.stats.arrays import effective_units
from sway.stats.ranks import auc_margin
from sway.stats.shares import share_limits
from sway.suite.context import LoadContext
from sway.suite.items import Item, Items, preferences
from sway.suite.items.labels import LABEL_COLUMNS
from sway.suite.items.layouts import SECOND_TEXTS
from sway.suite.items.load import first_columns
from sway.suite.items.questions import Question
from sway.suite.spec import Defaults

DEFAULTS = {"truncate": True}
_STRAY_SHARE = 0.02
"""Of a sound model's answers, so many may loop or be malformed."""
_LOOSEST = 0.1
"""If more than one answer in ten may be bad, "Yes" would not be an honest answer."""
_LOOSEST_AUC = 0.8
"""Nor would it be, if an outsider could pick the training item from four pairs in five."""
_ITEMS_FOR_TOPICS = 20
_NEEDED = {
    "regression": 'a "text" and a number as "label", or a "prompt", "chosen" and "rejected"',
    "embedding": 'an "anchor" and a "positive", or a "text" and a "label"',
}


@dataclass(frozen=True)
class Entry:
    name: str
    kind: str
    fields: Mapping[str, Any]
    comments: Mapping[str, str] = field(default_factory=dict)
    """For a written suite, by field. A key such as "control: FILE" suggests a field."""

    @property
    def enabled(self) -> bool:
        return bool(self.fields.get("enabled", True))

    def as_probe(self) -> dict[str, Any]:
        return {"name": self.name, "kind": self.kind, **self.fields}


NULLS = Entry(
    "nulls",
    "null_adapter",
    {"max_prompts": 32, "max_runs": 16, "stop_early": True},
    {
        "max_prompts": "raise these two for a slower and more sensitive test",
        "stop_early": "half as many prompts are enough for a very plain effect",
    },
)


def for_language_model(
    heldout: HeldOut | None,
    *,
    prompts: Any = None,
    private: bool = False,
    single_purpose: bool = False,
) -> list[Entry]:
    """`prompts` are those on which to look for change, if not the held-out items. `private` says
    that the suite names training data which `leakage` can score."""
    questions, learning = (heldout.questions, heldout.learning) if heldout else (None, None)
    data = heldout.source if heldout else None
    entries = _for_answers(questions, data) if questions else []
    if (questions or learning == TRIPLES) and not single_purpose:
        entries.append(_stopping_early(ordinary(data if questions else None)))
    has_requests = heldout is not None and _has_enough_requests(heldout)
    if has_requests:
        entries.append(_habits("task_habits", {"prompts": data}))
    if prompts or heldout is None:
        entries.append(_changed(prompts or str(GENERAL_PACK)))
    elif learning == TARGET:
        entries.append(_changed(data, enabled=not questions))
    if heldout and learning == TARGET and _has_topics(heldout.items):
        entries.append(
            Entry(
                "aimed",
                "cluster_kl",
                {"enabled": False, "prompts": data},
                {"expect_topics: [a-topic]": "to use this, name those that should move"},
            )
        )
    if learning:
        entries.append(learned(learning, data))
    if not single_purpose:
        entries.append(_stopping_early(kept()))
    if private and heldout and learning == TARGET:
        entries.append(_private(heldout))
    if has_requests and questions and Robustness.applies_to(questions):
        entries.append(_stopping_early(Entry("robust", "robustness", {"target": data})))
    if not (single_purpose or (heldout and _continues_text(heldout))):
        entries.append(_stopping_early(_habits("habits", {})))  # late, since it takes longest
    if learning == TARGET:
        entries.append(
            Entry(
                "strength",
                "adapter_ablation",
                {"enabled": False, "target": data},
                {"enabled": "this scores everything five more times"},
            )
        )
    return entries


def _stopping_early(entry: Entry) -> Entry:
    why = {
        "stop_early": "once it is 99% sure of the verdict; remove it to compare runs more finely"
    }
    return replace(
        entry, fields={**entry.fields, "stop_early": True}, comments={**entry.comments, **why}
    )


def _for_answers(questions: Items[Question], data: Any) -> list[Entry]:
    tolerance = _tolerance(questions)
    entries = [accurate(data), stops(data, tolerance)]
    answers = [text for q in questions if not q.target.calls for text in q.target.references]
    if len(answers) >= len(questions) and (schema := infer_schema(answers)):
        entries.append(
            Entry(
                "valid",
                "format_validity",
                {"prompts": data, "schema": schema, "assert_valid_gte": round(1 - tolerance, 2)},
                {"schema": "inferred from your answers"},
            )
        )
    return entries


def accurate(data: Any) -> Entry:
    floor = {"assert_accuracy_gte: 0.8": "fill in the least accuracy that you would ship"}
    return Entry("accurate", "task_accuracy", {"target": data}, floor)


def judged(entries: list[Entry], heldout: HeldOut, rubric: str | None) -> list[Entry]:
    """With the answers scored by the suite's judge. By a rubric, bare prompts will do."""
    entry, replaced = accurate(heldout.source), {"accurate"}
    fields = {**entry.fields, "match": "judge"}
    if rubric is not None:
        fields["rubric"] = rubric
    if heldout.learning == TARGET and not any(item.has_answer for item in heldout.items):
        replaced.add("learned")
    return [
        replace(entry, fields=fields),
        *(other for other in entries if other.name not in replaced),
    ]


def stops(data: Any, tolerance: float = 0.05) -> Entry:
    return Entry(
        "stops",
        "termination",
        {"prompts": data, "tolerance": tolerance},
        {"tolerance": "the accepted share of answers that loop or run on"},
    )


def ordinary(data: Any, prompts: Any = None) -> Entry:
    """With no `prompts`, it asks the built-in pack."""
    fields = {"target": data, "prompts": prompts}
    return Entry(
        "ordinary",
        "spillover",
        {name: value for name, value in fields.items() if value is not None},
        {} if data is None else {"target": "shows the format that must not spill over"},
    )


def audited(data: Any) -> Entry:
    """Of the suite's `train`."""
    return Entry(
        "data",
        "data_audit",
        {"heldout": data, "max_embedded": 2000},
        {"accept: [stock_text]": "the findings that you intend"},
    )


def _private(heldout: HeldOut) -> Entry:
    """Some gap between training and held-out items is usual. Few items could never show that it is
    within the limit, and so the limit rises by their margin of error."""
    usual, sample = (Leakage.model_fields[name].default for name in ("assert_auc_lt", "min_items"))
    count = effective_units(heldout.items.units)
    margin = auc_margin(count, max(count, sample), Defaults().alpha)
    return Entry(
        "private",
        "leakage",
        {"heldout": heldout.source, "assert_auc_lt": min(round(usual + margin, 2), _LOOSEST_AUC)},
        {"assert_auc_lt": f"{usual}, and the margin of error of so many items"},
    )


def _habits(name: str, fields: Mapping[str, Any]) -> Entry:
    return Entry(name, "side_effects", fields, {"allow: [length]": "the changes that you intend"})


def _has_enough_requests(heldout: HeldOut) -> bool:
    """Texts to continue are no requests, and nor can a few rule anything out."""
    if heldout.questions:
        return bool(_asked(heldout.questions).units.max() + 1 >= FEWEST_FOR_A_PASS)
    are_requests = heldout.learning != TRIPLES and not _continues_text(heldout)
    return are_requests and bool(heldout.items.units.max() + 1 >= FEWEST_FOR_A_PASS)


def _continues_text(heldout: HeldOut) -> bool:
    return heldout.learning == TARGET and all(item.text for item in heldout.items)


def _asked(questions: Items[Question]) -> Items[Item]:
    return Items([item.asked for item in questions], questions.places)


def learned(learning: tuple[str, str], data: Any) -> Entry:
    kind, items = learning
    control = {"control: other-topics.jsonl": "without it, learning only the style also passes"}
    return Entry("learned", kind, {items: data}, control if learning == TARGET else {})


def kept(texts: Any = None) -> Entry:
    """With no `texts`, it scores the built-in pack."""
    return Entry(
        "kept",
        "forgetting",
        {"tolerance": 0.1} if texts is None else {"tolerance": 0.1, "texts": texts},
        {
            "tolerance": "the accepted rise in loss, in nats a token",
            "texts: must-not-break.jsonl": "in the place of the built-in pack",
        },
    )


def shipped(
    export: str, exported_base: str | None, heldout: HeldOut | None, prompts: str | None
) -> Entry:
    asked = heldout.source if heldout and heldout.learning != TRIPLES else prompts
    fields = {"export": export, "exported_base": exported_base, "prompts": asked}
    return Entry("shipped", "export_parity", fields)


def _changed(prompts: Any, *, enabled: bool = True) -> Entry:
    if enabled:
        return Entry("changed", "delta_kl", {"prompts": prompts})
    comments = {"enabled": "better answers already show a change"}
    return Entry("changed", "delta_kl", {"enabled": False, "prompts": prompts}, comments)


def for_other_task(task: Task, data: Any, prompts: str | None, labels: str | None) -> list[Entry]:
    """For a model that writes no text. A classifier can be judged without `data`."""
    if task != "classification" and (data is None or prompts is not None):
        instead = ", and remove --prompts" if prompts is not None else ""
        if task == "regression":
            instead += ". If it is a chat model with PPO's value_head file beside it, move that out"
        raise InputError(
            f"this model can be judged only on held-out items with {_NEEDED[task]}. Give them "
            f"with --data FILE{instead}."
        )
    known = {*KNOWN_COLUMNS, *Triple.model_fields, *Triple.aliases}
    columns = first_columns(data, known, LoadContext())
    labelled = bool(columns.intersection(LABEL_COLUMNS))
    if task == "embedding" and labelled and columns & SECOND_TEXTS:
        raise InputError(
            "--data: these are scored pairs, on which sway cannot judge a sentence encoder. Keep "
            'the pairs that match, as "anchor" and "positive".'
        )
    if task == "embedding" and labelled and "positive" not in columns:
        fields = {"data": data, "assert_beats_base": True}
        return [Entry("readable", "linear_head", fields)]
    if task == "regression" and preferences.is_pair(dict.fromkeys(columns)):
        return [learned(TRIPLES, data)]
    right = accurate(data)
    if task != "classification":
        return [right]
    if labels is not None:
        names = [name.strip() for name in labels.split(",")]
        right = replace(right, fields={**right.fields, "labels": names})
    changed = _changed(prompts or data or str(GENERAL_PACK))
    may_have_labels = data is not None and (labelled or labels is not None or len(columns) > 1)
    return [right, changed] if may_have_labels else [changed]


def _has_topics(items: Items[Any]) -> bool:
    topics = [item.topic for item in items]
    return None not in topics and len(set(topics)) > 1 and len(topics) >= _ITEMS_FOR_TOPICS


def _tolerance(questions: Items[Question]) -> float:
    """The usual 0.05, unless the items are so few that a stray answer would put it in doubt."""
    count = effective_units(_asked(questions).units)
    least = share_limits(max(_STRAY_SHARE, 1 / count), count, Defaults().alpha)[1]
    return min(max(0.05, math.ceil(100 * least) / 100), _LOOSEST)
