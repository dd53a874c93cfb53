"""A repair from start to finish: judge, fit, and judge again."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sway.cache import Cache, cache_folder
from sway.errors import InputError
from sway.models.hf.adapter.files import Adapter, open_adapter
from sway.models.hf.causal.model import CausalModel
from sway.models.locating import locate_pair, task_of
from sway.models.protocol import Resident
from sway.models.views import View
from sway.repair import verdict
from sway.repair.fitting import fit
from sway.repair.harms import damage_in, harms, is_damage, strictly
from sway.repair.job import Job, check_repairable
from sway.repair.lessons import best_scale, lessons
from sway.repair.saving import save_adapter
from sway.results.repair import Repair, Side
from sway.results.report import Report, judged
from sway.runner.context import RunContext
from sway.runner.run import RunOptions, SuiteRun
from sway.stats.arrays import generator


@dataclass(frozen=True)
class Repaired:
    summary: Repair
    reports: dict[Side, Report]


def repair(job: Job, scratch: Path, options: RunOptions) -> Repaired:
    """The adapter is left in `scratch` / "repaired", whether or not it is any good."""
    options = replace(options, resident=Resident(keep_base_passes=True))
    adapter = open_adapter(str(job.original.models.adapter)).sound()
    check_repairable(adapter, task_of(job.original.models))
    reports: dict[Side, Report] = {"original": _judge(job, None, "the original", options)}
    sizes = {"fit": len(job.task.fit), "select": len(job.task.select), "test": len(job.task.test)}
    found: dict[str, Any] = {
        "adapter": adapter.name,
        "num_items": sizes,
        "checks": [],
        "scale": None,
        "steps": None,
    }
    tested = {result.kind for result in reports["original"].probes}
    notes = [
        f"--keep has no {sort}, so {kind} was neither tested nor mended."
        for kind, sort in (("spillover", "prompts"), ("forgetting", "texts or answers"))
        if job.own_keep and kind not in tested
    ]
    if not damage_in(reports["original"]):
        found |= {
            "outcome": "nothing_wrong",
            "message": "Nothing is wrong that a repair could mend, by "
            + " and ".join(result.kind for result in harms(reports["original"]))
            + ".",
        }
    else:
        scale, steps = _fit_and_save(job, adapter, reports["original"], scratch, options)
        reports["scaled"] = _judge(job, scratch / "scaled", "the original, scaled", options)
        reports["repaired"] = _judge(job, scratch / "repaired", "the repair", options)
        checks = verdict.checks(reports["original"], reports["repaired"], job.tolerance)
        if failed := [check.message for check in checks if check.verdict != "pass"]:
            outcome, message = "not_repaired", f"Not repaired: {'; and '.join(failed)}."
        else:
            outcome, message = "repaired", f"Repaired: {checks[0].message}; {checks[-1].message}."
            if left := damage_in(reports["repaired"]):
                message += f" Some {left} remains; more --steps may lessen it."
        message += f" {verdict.against_scaling(reports['scaled'], scale)}"
        found |= {
            "outcome": outcome,
            "message": message,
            "checks": checks,
            "scale": scale,
            "steps": steps,
        }
    summary = Repair.model_validate(
        found | {"measures": verdict.side_by_side(reports), "notes": notes}
    )
    return Repaired(summary, reports)


def _judge(job: Job, adapter: Path | None, name: str, options: RunOptions) -> Report:
    with options.events.task(f"judging {name}"):
        report = SuiteRun(job.suite(str(adapter)) if adapter else job.original, options).execute()
    for result in judged(report.probes):
        if result.verdict == "error" or strictly(result).raw is None:
            error = InputError if result.bad_input else RuntimeError
            raise error(f"{result.kind} could not judge {name}: {result.message}")
    return report


def _fit_and_save(
    job: Job,
    adapter: Adapter,
    original: Report,
    scratch: Path,
    options: RunOptions,
) -> tuple[float, int]:
    ending = next((r for r in harms(original) if r.kind == "termination"), None)
    stops = ending is None or not is_damage(ending)
    cause = ending.evidence["cause"] if ending else None
    if stops and (judged(original.probes)[0].raw or 0) <= 0:
        raise InputError(
            f"{adapter.name}: it shows no skill on these items, so there is no task to keep. Give "
            "items like its training data; if it was trained on them as chats, add --chat-template."
        )
    if ending and cause == "end_token_untrained":
        raise InputError(
            f"{adapter.name}: its base never learned the token {ending.evidence['end_token']}, and "
            "no change to this adapter's factors can reach it. Train again with "
            'modules_to_save=["embed_tokens", "lm_head"], or start from a chat model.'
        )
    if ending and cause == "end_token_not_in_stop_list":
        raise InputError(
            f"{adapter.name}: its turns end with {ending.evidence['end_token']}, and its base does "
            "not stop on that token. The fault is in the base's stop list, which no adapter can "
            "change. Add the token's id to eos_token_id in the generation_config.json of a copy of "
            "the base, and deploy on that. To mend other harm too, name that copy with --base."
        )
    models, events = job.original.models, options.events
    cache = Cache(cache_folder() if options.cache else None, events)
    context = RunContext(
        job.seed, models, cache, events, options.resident, allow_code=options.allow_code
    )
    context.open(locate_pair(models, events))
    model = context.model
    assert isinstance(model, CausalModel)
    with model.view(View(scale := best_scale(job, context))):
        save_adapter(model, adapter, scratch / "scaled")
    # One that does not stop is no teacher. Nor is one whose answers are right or wrong: matching
    # its odds on them lets the narrow wins slip.
    checkable = all(item.value in (0, 1) for item in judged(original.probes)[0].items)
    taught = lessons(job, context, from_references=checkable or not stops)
    steps = fit(model, taught, job.steps, generator(job.seed, "repair"), events)
    save_adapter(model, adapter, scratch / "repaired")
    return scale, steps
