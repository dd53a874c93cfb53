from dataclasses import replace
from typing import Annotated

import typer

from sway.cli.command import command
from sway.cli.flags import (
    DATA_HELP,
    Gate,
    JudgeFlag,
    Labels,
    ModelArgument,
    ModelFlags,
    RunFlags,
    Sample,
    SinglePurpose,
    Train,
    judge_entry,
)
from sway.cli.gate import as_gate
from sway.cli.ranks import led_by_rank_zero
from sway.errors import InputError


@command
@led_by_rank_zero
def check(
    fine_tune: ModelArgument = None,
    data: Annotated[
        str | None,
        typer.Option("--data", metavar="F", help=DATA_HELP),
    ] = None,
    train: Train = None,
    prompts: Annotated[
        str | None,
        typer.Option("--prompts", metavar="F", help="Prompts to look for change on."),
    ] = None,
    export: Annotated[
        str | None,
        typer.Option(
            "--export",
            metavar="X",
            help="Also check the model that ships: a merged folder or Hub id, a .gguf model or "
            'LoRA, a server\'s URL, or "{url: URL, model: NAME}".',
        ),
    ] = None,
    exported_base: Annotated[
        str | None,
        typer.Option("--exported-base", metavar="X", help="The base, exported in the same way."),
    ] = None,
    judge: JudgeFlag = None,
    rubric: Annotated[
        str | None,
        typer.Option(
            "--rubric",
            metavar="TEXT",
            help="For --judge: what a right answer is like. Unset: it agrees with the reference.",
        ),
    ] = None,
    labels: Labels = None,
    sample: Sample = None,
    single_purpose: SinglePurpose = False,
    gate: Gate = False,
    *,
    model: ModelFlags,
    flags: RunFlags,
) -> int:
    """Get a first opinion on a fine-tune, with no suite.

    It may be an adapter, a server or recorded answers. Are its answers right, does it stop, and did
    it break anything? Without --gate, it exits 0 whatever it finds.
    """
    from sway import presets
    from sway.cli.execution import execute
    from sway.cli.starter import Starter
    from sway.render.opinion import Opinion
    from sway.suite.load import suite_from_flags

    if exported_base is not None and export is None:
        raise InputError("--exported-base is the base of an export. Also pass --export.")
    if rubric is not None and judge is None:
        raise InputError("--rubric is read by a judge. Also pass --judge.")
    models = model.with_fine_tune(fine_tune, data, trust_remote_code=flags.trust_remote_code)
    data = data or models.get("ft", {}).get("path")
    if judge is not None:  # first, since its server counts when keys are handed out
        models["judge"] = judge_entry(judge, trust_remote_code=flags.trust_remote_code)
    starter = Starter(
        "sway check",
        models,
        data=data,
        train=train,
        prompts=prompts,
        labels=labels,
        sample=sample,
        single_purpose=single_purpose,
        hosts=flags.allow_host or (),
        later=[] if export is None else [presets.shipped(export, exported_base, None, None)],
    )
    entries = [entry for entry in starter.entries if entry.enabled]
    if judge is not None:
        if starter.heldout is None:
            raise InputError("--judge reads a language model's answers to --data. Give it those.")
        entries = presets.judged(entries, starter.heldout, rubric)
    if export is not None:
        if not starter.writes_text:
            raise InputError(
                "--export checks a model that writes text, and this does not. Remove it."
            )
        entries.append(presets.shipped(export, exported_base, starter.heldout, prompts))
    probes = [entry.as_probe() for entry in (presets.NULLS, *entries)]
    suite = suite_from_flags(
        "sway check", {"models": models, "defaults": starter.defaults, "suite": probes}, sample
    )
    suite = replace(suite, notes=(*suite.notes, *starter.warnings))
    opinion = Opinion([entry.name for entry in entries])
    report, code = execute(suite, flags, show=opinion.show_rest, show_result=opinion.show_result)
    return as_gate(report, code) if gate else code
