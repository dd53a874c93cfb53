"""One probe's row in the report: its finding, judged."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from sway.diagnosis.blame.naming import ARTIFACT, blame
from sway.diagnosis.case import Case
from sway.diagnosis.rules import diagnose
from sway.errors import InputError, first_line, plural
from sway.probes.base import Artifact, CalibratedEvidence, Finding, Probe, TooLittleData
from sway.probes.criteria import BeatsCostlyNull, BeatsNullAdapters, BeatsShuffles
from sway.results.report import Check, ProbeResult, Verdict, worst
from sway.runner.advice import advice_for
from sway.runner.artifacts import Files, written
from sway.runner.context import RunContext
from sway.runner.coverage import coverage
from sway.runner.judge import Judge
from sway.runner.leaks import leaks_of, too_few_left, with_remark
from sway.runner.null_adapter import NullAdapter, NullAdapterEvidence
from sway.runner.rounding import measure_rounding


def assess(
    probe: Probe, null_spec: NullAdapter, context: RunContext, scratch: str | None, *, debug: bool
) -> tuple[ProbeResult, Files]:
    """Run one probe. Its failure becomes its own `error`, and does not stop the others."""
    try:
        result, artifacts = _assess(probe, null_spec, context)
        result.rounding = measure_rounding(probe, result, context)
        return result, {name: written(made, name, scratch) for name, made in artifacts.items()}
    except TooLittleData as error:
        return row(probe, "skip", str(error)), {}
    except Exception as error:
        if debug:
            raise
        return row(probe, "error", explain(error), bad_input=isinstance(error, InputError)), {}


def hear(
    witnesses: Sequence[Probe], null_spec: NullAdapter, context: RunContext
) -> list[tuple[Probe, ProbeResult]]:
    """For the probe that asks. An error becomes its own, so that no verdict is saved without it."""
    heard = []
    for witness in witnesses:
        with context.events.apart():  # its notes belong to its own row
            try:
                result, _ = _assess(witness, null_spec, context.for_probe(witness))
            except TooLittleData as error:
                result = row(witness, "skip", str(error))
        heard.append((witness, result))
    return heard


def row(probe: Probe, verdict: Verdict, message: str, **found: Any) -> ProbeResult:
    return ProbeResult(
        name=probe.name,
        kind=probe.kind,
        question=probe.plain_question,
        probe_version=probe.version,
        category=probe.category,
        weight=probe.weight,
        alpha=probe.alpha,
        verdict=verdict,
        score=None if verdict == "skip" else float(verdict == "pass"),
        statistic=found.pop("statistic", None) or probe.statistic,
        message=message,
        better=probe.better,
        min_effect=probe.min_effect,
        topic_tolerance=probe.topic_tolerance,
        **found,
    )


def _assess(
    probe: Probe, null_spec: NullAdapter, context: RunContext
) -> tuple[ProbeResult, Mapping[str, Artifact]]:
    leaks = leaks_of(probe)
    finding = probe.assess(context)
    judge = Judge(probe, null_spec, context)
    checks = judge.check_all(finding.criteria)
    unmeasured = probe.unmeasured(context) if finding.unmeasured is None else finding.unmeasured
    covered, to_cover = coverage([*too_few_left(probe), *unmeasured]) or (None, "")
    if covered:
        checks.insert(len(checks) if covered.verdict == "pass" else 0, covered)
    if not checks:
        checks = [Check(name="criteria", verdict="warn", message="nothing to judge the result by")]
    kinds = (BeatsCostlyNull, BeatsNullAdapters) if judge.calibrating else BeatsCostlyNull
    if not any(isinstance(criterion, kinds) for criterion in finding.criteria):
        probe.note_idle(["assert_z_gte"], probe.model_fields_set, context.events.note)
    verdict = _verdict(checks)
    if finding.conclude:
        finding = finding.conclude(verdict)
    finding = _diagnosed(probe, finding, verdict, checks, context)
    clauses = [next((c.message for c in checks if c.verdict == verdict and c.message), "")]
    if covered and covered.message != clauses[0]:
        remark = "; ".join(filter(None, [finding.remark, covered.message]))
        finding = replace(finding, remark=remark)
    elif covered:
        finding = replace(finding, advice=finding.advice or to_cover)
    if leaks and not too_few_left(probe):
        finding = with_remark(finding, leaks)
    if stop := finding.early_stop:
        said = f"asking {stop.asked:,} of its {stop.of:,} items was enough to tell"
        finding = replace(finding, remark="; ".join(filter(None, [finding.remark, said])))
    if judge.uncalibrated:
        clauses[0] = f"uncalibrated: {clauses[0]}"

    evidence = finding.evidence
    if isinstance(evidence, CalibratedEvidence):
        evidence = evidence.model_copy(update={"z_by_rank": judge.z_by_rank})
    nulls = [check for check in checks if check.null]
    shuffled = {c.name for c in finding.criteria if isinstance(c, BeatsShuffles)}
    costly = [check for check in nulls if check.z_score is not None and check.name not in shuffled]
    main = next(iter(costly or nulls), None)
    result = row(
        probe,
        verdict,
        "; ".join(filter(None, [*clauses, finding.remark])),
        remark=finding.remark,
        statistic=finding.statistic,
        advice=advice_for(probe, finding, checks, verdict),
        raw=finding.raw,
        ci_95=finding.ci_95,
        z_score=main and main.z_score,
        p_value=max((c.p_value for c in checks if c.p_value is not None), default=None),
        null=main and main.null,
        checks=[c.model_copy(update={"null": None}) if c is main else c for c in checks],
        evidence=evidence.model_dump(mode="json"),
        exhibits=list(finding.exhibits),
        items=list(finding.items),
        early_stop=finding.early_stop,
    )
    if leaks:
        result.evidence["leaks"] = leaks.model_dump()
    return result, {**finding.artifacts, **_name_training_rows(probe, finding, result)}


def _name_training_rows(probe: Probe, finding: Finding, result: ProbeResult) -> dict[str, Artifact]:
    """A warn may only be for want of items, so it says nothing unless rows do stand out."""
    if not (probe.training_data and finding.faults and result.verdict in ("fail", "warn")):
        return {}
    blamed = blame(finding.faults, probe.training_data.finders, probe.alpha)
    if not blamed.groups and result.verdict == "warn":
        return {}
    result.evidence |= blamed.evidence.model_dump()
    if not blamed.groups:
        result.advice = f"{result.advice} {blamed.summary}".strip()
        return {}
    if result.evidence.get("cause"):  # it may leave no row sound, so that dropping a few is no help
        result.advice += f" Also: {blamed.summary}"
    else:
        otherwise = result.advice and f" If they are sound: {result.advice}"
        result.advice = blamed.summary + otherwise
    result.exhibits.insert(1, blamed.table)
    return {ARTIFACT: blamed.file}


def _diagnosed(
    probe: Probe, finding: Finding, verdict: Verdict, checks: list[Check], context: RunContext
) -> Finding:
    if finding.symptoms is None:
        return finding
    found = diagnose(Case(finding.symptoms, verdict, checks, probe.alpha, context))
    if found is None:
        return finding
    evidence = finding.evidence.model_copy(update={"cause": found.cause})
    return replace(finding, evidence=evidence, advice=found.advice)


def _verdict(checks: Sequence[Check]) -> Verdict:
    """The worst check decides. But with too little data, a test's large p shows nothing."""
    if any(check.verdict == "skip" for check in checks):
        checks = [check for check in checks if check.p_value is None]
    return worst(check.verdict for check in checks)


def explain(error: Exception) -> str:
    if isinstance(error, InputError):
        return " ".join(str(error).splitlines())
    if isinstance(error, ValidationError) and error.errors()[0]["type"] == "finite_number":
        return f'the statistic is not finite ("{error.errors()[0]["loc"][0]}")'
    if isinstance(error, FloatingPointError | MemoryError | ConnectionError):
        return first_line(error)
    return f"{type(error).__name__}: {first_line(error)} (--debug shows where)"


def calibration_row(null_spec: NullAdapter, results: Sequence[ProbeResult]) -> ProbeResult:
    """The `null_adapter` entry's own row, which counts toward no verdict or score."""
    draws = {
        result.name: len(result.null.draws)
        for result in results
        if result.null and result.null.method.endswith("_adapters")
    }
    what = "the adapter with its signs scrambled" if null_spec.init_scale is None else "Gaussian"
    if draws:
        message = (
            f"drew {max(draws.values())} null adapters ({what}) for {plural(len(draws), 'probe')}"
        )
    else:
        message = "no probe needed null adapters" if null_spec.enabled else "calibration is off"
    return ProbeResult(
        name=null_spec.name,
        kind=null_spec.kind,
        probe_version=1,
        category=None,
        weight=0,
        alpha=null_spec.alpha,
        verdict="pass" if draws else "skip",
        statistic="null adapters",
        message=message,
        evidence=NullAdapterEvidence(
            looks=list(null_spec.looks), draws_by_probe=draws
        ).model_dump(),
    )
