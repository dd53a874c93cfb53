from typing import Annotated, Any

import typer

from sway.cli.command import command
from sway.cli.flags import (
    DATA_HELP,
    AdapterArgument,
    Labels,
    ModelFlags,
    RunFlags,
    Sample,
    SinglePurpose,
)
from sway.cli.ranks import led_by_rank_zero
from sway.errors import InputError

# Fewer and smaller null draws than a suite's, so that a first answer comes quickly.
_QUICK_NULLS = {"name": "nulls", "kind": "null_adapter", "max_prompts": 32, "max_runs": 16}


@command
@led_by_rank_zero
def check(
    adapter: AdapterArgument,
    data: Annotated[
        str | None,
        typer.Option("--data", metavar="F", help=DATA_HELP),
    ] = None,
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
    labels: Labels = None,
    sample: Sample = None,
    single_purpose: SinglePurpose = False,
    *,
    model: ModelFlags,
    flags: RunFlags,
) -> int:
    """Get a first opinion on an adapter, with no suite.

    Are its answers right, does it stop, and did it break anything? Exits 0 whatever it finds.
    """
    from sway.cli import other_tasks
    from sway.cli.execution import execute
    from sway.render.opinion import Opinion
    from sway.suite.context import adapter_argument
    from sway.suite.load import suite_from_flags

    if exported_base is not None and export is None:
        raise InputError("--exported-base is the base of an export. Also pass --export.")
    models = model.as_models(adapter_argument(adapter), trust_remote_code=flags.trust_remote_code)
    if task := other_tasks.textless_task(models, labels, "sway check"):
        if export is not None:
            raise InputError(
                "--export checks a model that writes text, and this does not. Remove it."
            )
        probes = [_QUICK_NULLS, *other_tasks.probes_for(task, data, prompts, labels)]
        prompts = prompts or data
    else:
        shipped = {"export": export, "exported_base": exported_base}
        probes, prompts = _for_text(data, prompts, shipped, sample, single_purpose=single_purpose)
    defaults = {"truncate": True}
    suite = suite_from_flags(
        "sway check", {"models": models, "defaults": defaults, "suite": probes}, sample
    )
    opinion = Opinion([probe["name"] for probe in probes], prompts)
    return execute(suite, flags, show=opinion.show_rest, show_result=opinion.show_result)[1]


def _for_text(
    data: str | None,
    prompts: str | None,
    shipped: dict[str, str | None],
    sample: int | None,
    *,
    single_purpose: bool,
) -> tuple[list[dict[str, Any]], str | None]:
    """The probes for a language model, and the prompts on which they look for change."""
    from sway.cli.first_steps import SPILLOVER_TOLERANCE, TARGET, TRIPLES, read_items
    from sway.probes.likelihood.common import GENERAL_PACK

    probes: list[dict[str, Any]] = [_QUICK_NULLS]
    heldout = read_items(data, "--data", sample) if data is not None else None
    if heldout and heldout.questions:
        probes += [
            {
                "name": "accurate",
                "kind": "task_accuracy",
                "target": data,
                "assert_accuracy_gte": heldout.least_accuracy,
            },
            {
                "name": "stops",
                "kind": "termination",
                "prompts": data,
                "tolerance": heldout.tolerance,
            },
            {
                "name": "ordinary",
                "kind": "spillover",
                "target": data,
                "tolerance": SPILLOVER_TOLERANCE,
            },
        ]
    if single_purpose and heldout and heldout.learning == TARGET:
        prompts = prompts or data
    probes.append({"name": "changed", "kind": "delta_kl", "prompts": prompts or str(GENERAL_PACK)})
    if heldout and heldout.learning:
        kind, field = heldout.learning
        probes.append({"name": "learned", "kind": kind, field: data})
    probes.append({"name": "kept", "kind": "forgetting"})
    if shipped["export"] is not None:
        asked = data if heldout and heldout.learning != TRIPLES else None
        fields = shipped | {"prompts": asked or prompts}
        probes.append({"name": "shipped", "kind": "export_parity", **fields})
    if single_purpose:
        probes = [probe for probe in probes if probe["kind"] not in ("spillover", "forgetting")]
    return probes, prompts
