"""Is one training recipe better than another? Each side is one report for each training seed."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from sway.compare.pairing import Runs, by_run
from sway.compare.reports import differences, significant_change, stopped_early
from sway.compare.topics import add_worse_topics, worse_between_recipes
from sway.errors import InputError, plural
from sway.probes.criteria import Significant
from sway.results.comparison import Comparison, ProbeComparison
from sway.results.report import ProbeResult, Report, judged, worst
from sway.runner.family import judge_family
from sway.stats.arrays import generator
from sway.stats.seeds import FEWEST_SEEDS, recipe_p

_FEW_SEEDS = 5
_VARY = "seeds and items vary by"
Sides = tuple[list[ProbeResult], list[ProbeResult]]


def is_one_run(path: Path) -> bool:
    """A report, or the folder that one run's --out wrote."""
    return not path.is_dir() or (path / "report.json").is_file()


def report_files(path: Path) -> list[Path]:
    """A folder's reports lie directly in it, or each in a folder of its own."""
    if is_one_run(path):
        return [path / "report.json" if path.is_dir() else path]
    return sorted([*path.glob("*.json"), *path.glob("*/report.json")])


def read_seeds(path: Path) -> list[Report]:
    if not (files := report_files(path)):
        raise InputError(f"{path}: there is no report here. Write one for each seed, with --json.")
    reports = list(map(Report.load, files))
    seen: dict[str, Path] = {}
    for file, report in zip(files, reports, strict=True):
        if (name := report.provenance.adapter_hash) and seen.setdefault(name, file) != file:
            raise InputError(
                f"{file} and {seen[name]} scored the same fine-tune, which would count as two "
                "seeds. Keep one report for each training seed."
            )
    trained = [Path(report.provenance.ft or "") for report in reports]
    runs = [one.parent for one in trained if one.name.startswith("checkpoint-")]
    if len(set(runs)) < len(runs):
        raise InputError(
            f"{path}: these reports are of checkpoints of one training run, which are not "
            "independent seeds. Keep one report for each run."
        )
    return reports


def compare_recipes(
    baseline: Sequence[Report], candidate: Sequence[Report], names: tuple[str, str]
) -> Comparison:
    found: dict[tuple[str, str], Sides] = {}
    for side, reports in enumerate((baseline, candidate)):
        for result in (result for report in reports for result in judged(report.probes)):
            found.setdefault((result.name, result.kind), ([], []))[side].append(result)
    if not any(all(sides) for sides in found.values()):
        raise InputError("the two sides share no probe. Run the same suite for both.")
    whole = (len(baseline), len(candidate))
    tables = [by_run([*old, *new]) if old and new else None for old, new in found.values()]
    probes = [_measured(*two, whole) for two in zip(found.values(), tables, strict=True)]
    tested, family, runs = [], [], []
    for probe, (_, results), table in zip(probes, found.values(), tables, strict=True):
        if table and probe.p_value is not None:
            tested.append((probe, results[0]))
            runs.append((results[0], table))
            differs = Significant(name=probe.name, p=probe.p_value, holds="", fails="")
            family.append((differs, results[0].alpha))
    for (probe, result), test in zip(tested, judge_family(family, generator), strict=True):
        probe.p_adjusted = test.adjusted
        if test.significant:
            change = (probe.candidate or 0) - (probe.baseline or 0)
            probe.status, probe.message = significant_change(change, result, beyond=_VARY)
        else:
            probe.status, probe.message = "unchanged", _no_difference(min(whole))
    for (probe, _), worse in zip(tested, worse_between_recipes(runs, whole[0]), strict=True):
        add_worse_topics(probe, worse)
    return Comparison(
        baseline=f"{names[0]} ({plural(whole[0], 'seed')})",
        candidate=f"{names[1]} ({plural(whole[1], 'seed')})",
        regressed=any(probe.status == "regression" for probe in probes),
        notes=list(dict.fromkeys(_notes(baseline, candidate))),
        probes=probes,
    )


def _measured(sides: Sides, table: Runs | None, whole: tuple[int, int]) -> ProbeComparison:
    before, after = sides
    either = (after or before)[0]
    raws = [[r.raw for r in side if r.raw is not None] for side in sides]
    was, now = (float(np.mean(own)) if own else None for own in raws)
    probe = ProbeComparison(
        name=either.name,
        kind=either.kind,
        status="untested",
        message="",
        baseline_verdict=worst(r.verdict for r in before) if before else None,
        candidate_verdict=worst(r.verdict for r in after) if after else None,
        statistic=either.statistic,
        baseline=was,
        candidate=now,
    )
    if tuple(map(len, raws)) != whole:
        lost = len(raws[0]) == whole[0]
        probe.status = "regression" if lost else "untested" if before else "new"
        seeds, when = plural(whole[lost], "seed"), "now" if lost else "before"
        probe.message = f"it has a value for only {len(raws[lost])} of the {seeds} {when}"
    elif min(whole) < FEWEST_SEEDS:
        probe.message = (
            f"too few seeds: {whole[0]} and {whole[1]}, where telling a recipe from its seeds' "
            f"luck takes at least {FEWEST_SEEDS} on each side"
        )
    elif table:
        one, other = np.split(table.values, [whole[0]])
        probe.baseline, probe.candidate, probe.num_paired = one.mean(), other.mean(), one.shape[1]
        probe.p_value = recipe_p(one, other, table.units)
    else:
        probe.message = "its value is no mean over items that all seeds share, so it is not tested"
    return probe


def _no_difference(seeds: int) -> str:
    said = f"no difference beyond what {_VARY}"
    return f"{said}, though {seeds} seeds can show only a large one" if seeds < _FEW_SEEDS else said


def _notes(baseline: Sequence[Report], candidate: Sequence[Report]) -> Iterator[str]:
    for report in (*baseline[1:], *candidate):
        yield from differences(baseline[0], report)
    for report in (*baseline, *candidate):
        yield from (stopped_early(result.name) for result in report.probes if result.early_stop)
