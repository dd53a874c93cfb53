"""`sway probe KIND`: a command built from the kind's own fields."""

import inspect
import json
import os.path
import re
from collections.abc import Callable
from dataclasses import fields, make_dataclass, replace
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import typer

from sway.cli.command import command, report_error
from sway.cli.flags import (
    AdapterFlag,
    Gate,
    JudgeFlag,
    ModelFlags,
    RunFlags,
    Sample,
    Seed,
    judge_entry,
)
from sway.cli.gate import as_gate
from sway.cli.ranks import led_by_rank_zero
from sway.cli.repeats import RepeatsChecked
from sway.errors import InputError


def probe(context: typer.Context) -> None:
    """Run one probe with no suite. Each of its fields is a flag."""
    from sway.suite.registry import kinds

    if not context.args or context.args[0].startswith("-"):
        asked = bool({"-h", "--help"} & set(context.args))
        usage = f"Usage: sway probe KIND [OPTIONS]\n\nKinds: {', '.join(kinds())}"
        typer.echo(f"{usage}\n`sway probe KIND --help` lists that kind's flags.", err=not asked)
        raise typer.Exit(0 if asked else 2)
    kind, *arguments = context.args
    try:
        function = _command_for(kind)
    except InputError as error:
        raise typer.Exit(report_error(error, debug=False)) from None
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    settings = {"help_option_names": ["-h", "--help"]}
    app.command(cls=RepeatsChecked, context_settings=settings)(function)
    app(arguments, prog_name=f"sway probe {kind}")


def _command_for(kind: str) -> Callable[..., None]:
    from sway.probes.base import Probe
    from sway.suite.registry import probe_class

    spec = probe_class(kind)
    if not issubclass(spec, Probe):
        raise InputError(f"{kind} only tunes the other probes of a suite. Use it in one.")
    common = {field.name for bundle in (ModelFlags, RunFlags) for field in fields(bundle)}
    own = {
        name: info
        for name, info in spec.model_fields.items()
        if name
        not in {
            "kind",
            "enabled",
            "weight",
            "adapter",
            "judge",
            "seed",
            "sample",
            "gate",
            *common,
            *spec.idle,
        }
    }
    ordered = sorted(own, key=lambda name: name in Probe.model_fields)
    spec_flags = make_dataclass("SpecFlags", [(n, _flag(n, own[n]), None) for n in ordered])

    def run_one(
        given: spec_flags,  # type: ignore[valid-type]
        adapter: AdapterFlag = None,
        judge: JudgeFlag = None,
        seed: Seed = 0,
        sample: Sample = None,
        gate: Gate = False,
        *,
        model: ModelFlags,
        flags: RunFlags,
    ) -> int:
        from sway.cli.execution import execute
        from sway.runner.plan import plan
        from sway.scorers.function import names_a_function
        from sway.suite.load import suite_from_flags

        written = {n: _value(n, v, own[n]) for n, v in vars(given).items() if v not in (None, [])}
        models = model.as_models(adapter, trust_remote_code=flags.trust_remote_code)
        if judge is not None:
            models["judge"] = judge_entry(judge, trust_remote_code=flags.trust_remote_code)
            if "match" in own:
                written.setdefault("match", "judge")
        if names_a_function(str(written.get("match"))):  # typing it is permission enough
            flags = replace(flags, allow_code=True)
        data = {
            "models": models,
            "defaults": {"seed": seed},
            "suite": [{"name": kind, "kind": kind, **written}],
        }
        suite = suite_from_flags(f"sway probe {kind}", data, sample)
        if judge is not None and not plan(suite).judge:
            raise InputError("--judge is asked only by win_rate and `--match judge`. Remove it.")
        report, code = execute(suite, flags)
        return as_gate(report, code) if gate else code

    run_one.__doc__ = inspect.getdoc(spec)
    return command(led_by_rank_zero(run_one))


def _has_type(annotation: Any, wanted: type) -> bool:
    """Whether a field may be of this type, leaving aside what a container holds."""
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin in (Annotated, Union, UnionType):
        return any(_has_type(option, wanted) for option in inner)
    return wanted in (annotation, origin)


def _flag(name: str, info: Any) -> Any:
    flag = f"--{name.replace('_', '-')}"
    default = None if info.is_required() or info.default_factory else info.default
    text = (info.description or "") + ("" if default in (None, []) else f" [default: {default}]")
    if info.annotation is bool:
        return Annotated[bool | None, typer.Option(f"{flag}/--no-{flag[2:]}", help=text)]
    written = (getattr(part, "json_schema_input_type", None) for part in info.metadata)
    if any(_has_type(annotation, list) for annotation in (info.annotation, *written)):
        return Annotated[list[str] | None, typer.Option(flag, metavar="A,B,...", help=text)]
    numeric = _has_type(info.annotation, int) or _has_type(info.annotation, float)
    return Annotated[str | None, typer.Option(flag, metavar="N" if numeric else "VALUE", help=text)]


def _value(name: str, given: Any, info: Any) -> Any:
    """A flag's text as a suite would hold it: lists split at commas, and [...] or {...} as YAML."""
    from sway.suite import yaml_tree

    def structured(text: Any) -> bool:
        return (
            isinstance(text, str)
            and text.startswith(("[", "{"))
            and not _has_type(info.annotation, str)
        )

    def parse(text: str) -> Any:
        return json.loads(json.dumps(yaml_tree.parse(text, f"--{name.replace('_', '-')}")))

    def several(text: str) -> list[Any]:
        if not structured(text):
            return [text] if os.path.exists(text) else text.split(",")  # noqa: PTH110
        return parsed if isinstance(parsed := parse(text), list) else [parsed]

    if isinstance(given, str) and _has_type(info.annotation, dict) and re.match(r"\w+=", given):
        column, _, wanted = given.partition("=")
        return {column: wanted.split(",")}
    if isinstance(given, list):
        return [value for text in given for value in several(text)]
    return parse(given) if structured(given) else given
