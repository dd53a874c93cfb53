"""What a suite will run, with everything checked that can be checked before a model loads."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from sway.errors import InputError, listing, quoted
from sway.events import Events
from sway.models.baseline import Sources
from sway.models.protocol import ModelSource
from sway.models.requests import Embeddings, LogLikelihood, Predict, Request
from sway.models.views import BASE, View
from sway.probes.base import Probe
from sway.results.report import Task
from sway.runner.null_adapter import NullAdapter
from sway.suite.load import Suite
from sway.suite.models import Models

_FOR_ANSWERS = 'To judge its answers, give each item a "prompt" and a "completion".'
_OFFERED: dict[Task, tuple[str, str]] = {
    "causal": ("a language model", _FOR_ANSWERS),
    "seq2seq": (
        "an encoder-decoder",
        f"It runs the divergence, log-likelihood and generation probes. {_FOR_ANSWERS}",
    ),
    "classification": (
        "a classifier",
        'Use task_accuracy on items with a "text" and a "label", delta_kl or cluster_kl.',
    ),
    "regression": (
        "a model with one output",
        'Use task_accuracy on items with a "text" and a number as "label", or preference_flip. '
        "If it is a chat model with PPO's value_head file beside it, move that file out.",
    ),
    "embedding": (
        "a sentence encoder",
        'Use task_accuracy on items with an "anchor" and a "positive", or linear_head with '
        'no "layer".',
    ),
}


@dataclass(frozen=True)
class Plan:
    probes: tuple[Probe, ...]
    """The enabled probes, in order."""
    null_spec: NullAdapter
    other_models: tuple[Models, ...]
    """Those that probes run beside the suite's own."""
    witnesses: Mapping[str, Sequence[Probe]]
    """By probe: the others whose results it may ask for."""
    notes: tuple[str, ...] = ()
    judge: Models | None = None
    """The suite's, if a probe asks it. It is then among `other_models`."""

    @property
    def model_users(self) -> list[Probe]:
        return [probe for probe in self.probes if probe.needs != "nothing"]


def plan(suite: Suite) -> Plan:
    null_spec = [entry for entry in suite.probes if isinstance(entry, NullAdapter)]
    probes = [entry for entry in suite.probes if isinstance(entry, Probe) and entry.enabled]
    models, problems, notes = suite.models, [], []
    if len(null_spec) > 1:
        names = listing(quoted(entry.name) for entry in null_spec)
        problems.append(f"{suite.source}: {names} are all null_adapter entries. Keep one.")
    for probe in probes:
        subject = f"{suite.source}: probe {quoted(probe.name)}"
        if probe.needs == "fine_tune" and not models.ft:
            problems.append(
                f"{subject} compares a fine-tune with its base, and there is no fine-tune. "
                'Pass --adapter, or write "models: {ft: {adapter: FOLDER}}".'
            )
        elif probe.needs == "model" and not models.any:
            problems.append(
                f'{subject} runs a language model. Name one with "models: {{base: {{base: ID}}}}".'
            )
        elif probe.needs == "fine_tune" and models.baseline and not probe.takes_a_baseline:
            said = f"compares a fine-tune with its own base, and not with {models.baseline.name}"
            notes.append(f"probe {quoted(probe.name)} {said}.")
            if not (models.adapter or models.base_engine):
                problems.append(f"{subject} {said}. Run it in a suite that names that base.")
        if probe.asks_the_judge and not models.judge:
            problems.append(
                f"{subject} asks a judge, and there is none. Write "
                '"models: {judge: MODEL}", or pass --judge to `sway probe` or `sway check`.'
            )
    if problems:
        raise InputError(*problems)
    others = tuple(other for probe in probes for other in probe.other_models(models))
    nulls = null_spec[0] if null_spec else NullAdapter(name="null_adapter")
    idle = all(probe.needs == "nothing" for probe in probes)
    judge = models.judge if any(probe.asks_the_judge for probe in probes) else None
    noted = (*(_unused_models(suite) if idle else notes), *_about_the_judge(models, judge))
    return Plan(tuple(probes), nulls, others, _witnesses(suite, probes), noted, judge)


def _about_the_judge(models: Models, asked: Models | None) -> list[str]:
    if models.judge and not asked:
        return [f"No probe in this run asks a judge, so {models.judge.name} is not used."]
    if asked and asked.name == models.ft:
        return ["The judge is the fine-tune itself, which may favour its own answers."]
    return []


def _witnesses(suite: Suite, probes: Sequence[Probe]) -> dict[str, Sequence[Probe]]:
    written = [e for e in suite.as_written or suite.probes if isinstance(e, Probe) and e.enabled]
    return {
        probe.name: probe.witnesses([other for other in written if other.name != probe.name])
        for probe in probes
    }


def _unused_models(suite: Suite) -> tuple[str, ...]:
    """For a run that loads none. A verdict would be taken for one on a model that was passed."""
    models, written = suite.models, [entry for entry in suite.probes if isinstance(entry, Probe)]
    if not models.any:
        options = models.options.model_dump(
            exclude_defaults=True, exclude={"device", "trust_remote_code"}
        )
        said = f"No probe runs a language model, so {listing(map(quoted, options), 9)} is not used."
        return (said,) if options else ()
    name = models.name
    if suite.models_are_arguments and all(probe.needs == "nothing" for probe in written):
        ways = "".join(
            dict.fromkeys(f" {p.to_read_the_model}." for p in written if p.to_read_the_model)
        )
        raise InputError(
            f"{suite.source}: no probe here runs {name}, so the verdict would say nothing about "
            f"it. Leave that model out.{ways}"
        )
    return (f"No probe in this run reads {name}, so the verdict says nothing about it.",)


def check_trust(suite: Suite, *, trusted: bool) -> None:
    if suite.models.options.trust_remote_code and not trusted:
        raise InputError(
            f'{suite.source}: "trust_remote_code" would run the model\'s own Python code. '
            "If you trust it, also pass --trust-remote-code."
        )


def check_judge(suite: Suite, work: Plan, *, trusted: bool) -> None:
    if work.judge:
        check_trust(replace(suite, models=work.judge), trusted=trusted)


def check_hosts(suite: Suite, work: Plan, allowed: Collection[str]) -> None:
    """A suite can come from anyone, so it alone cannot send the items and the key elsewhere."""
    used = [*(suite.models.both if work.model_users else ()), *work.other_models]
    hosts = {engine.remote_host for models in used for engine in models.engines}
    if refused := sorted(filter(None, hosts - {name.strip("[] ").lower() for name in allowed})):
        raise InputError(
            *(
                f"{suite.source}: this would send its items, and any key that you have set, to "
                f"{host}. If you trust that host, also pass --allow-host {shlex.quote(host)}."
                for host in refused
            )
        )


def check_code(suite: Suite, work: Plan, *, allowed: bool) -> None:
    """A suite is data: it alone cannot have code run."""
    if not allowed and (
        refused := [
            f"{suite.source}: probe {quoted(probe.name)} would run {scorer.code_to_run}. "
            "If you want that, also pass --allow-code (in Python, allow_code=True)."
            for probe in work.probes
            for scorer in probe.scorers()
            if scorer.code_to_run
        ]
    ):
        raise InputError(*refused)
    for probe in work.probes:
        for scorer in probe.scorers():
            scorer.prepare()


def check_views(suite: Suite, work: Plan, source: ModelSource, events: Events) -> None:
    """Refuse a suite that asks for a view that the model lacks."""
    if work.null_spec.enabled and work.null_spec.init_scale is not None:
        if not source.supports(View(seed=0, gaussian=work.null_spec.init_scale)):
            raise InputError(f'{suite.source}: "init_scale" needs a LoRA adapter. Remove it.')
        events.note(
            '"init_scale" draws nulls of a fixed size, so z reflects how large the adapter is, '
            "not whether it learned: large noise can pass. Remove it for matched nulls."
        )


def asked_by(probe: Probe, source: ModelSource) -> list[Request]:
    return [*probe.measurements(), *filter(source.supports, probe.optional_measurements())]


def asks_the_baseline(probe: Probe) -> bool:
    return probe.takes_a_baseline and BASE not in probe.recordings()


def requests_of(suite: Suite, probes: Sequence[Probe], sources: Sources) -> list[Request]:
    """What the probes will ask. Refuses what the models cannot answer."""
    problems = []
    for probe in probes:
        asked = sources if asks_the_baseline(probe) else sources.alone()
        problems += [
            f"{suite.source}: probe {quoted(probe.name)} needs {request.description}, "
            + _why_not(suite.models, sources, request)
            for request in probe.measurements()
            if not asked.supports(request)
        ]
    if problems:
        raise InputError(*problems)
    return [request for probe in probes for request in asked_by(probe, sources.model)]


def _why_not(models: Models, sources: Sources, request: Request) -> str:
    source = sources.model
    if sources.baseline and models.baseline and source.supports(request):
        models, source = models.baseline, sources.baseline.source
    if models.recording:
        return f"and {models.name} holds only answers. Remove the probe, or name a model to run."
    if not models.engines or isinstance(request, Predict | Embeddings):
        kind, probes = _OFFERED[source.task]
        return f"which {models.ft or source.base_name}, {kind}, cannot give. {probes}"
    if not isinstance(request, LogLikelihood):
        return "which no engine can give. Remove the probe, or run it on a transformers model."
    return (
        'so "base" and "ft" must both be on engines that can score given text: GGUF files, '
        "llama-server, vLLM or SGLang. Name such a pair, or remove the probe."
    )
