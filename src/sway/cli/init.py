import json
import os.path
import shlex
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from sway.cli.command import command
from sway.cli.flags import (
    DATA_HELP,
    AllowHost,
    Labels,
    ModelArgument,
    ModelFlags,
    Sample,
    SinglePurpose,
    Train,
)
from sway.errors import InputError

_SCHEMA_FILE = "sway.schema.json"
_ITEMS = ("target", "prompts", "triples", "data", "train", "heldout")
_MODELS = ("adapter", "base", "path")


@command
def init(
    fine_tune: ModelArgument = None,
    *,
    data: Annotated[str, typer.Option("--data", metavar="F", help=DATA_HELP)],
    train: Train = None,
    out: Annotated[Path, typer.Option("--out", metavar="F", help="The suite to write.")] = Path(
        "suite.yaml"
    ),
    labels: Labels = None,
    sample: Sample = None,
    single_purpose: SinglePurpose = False,
    allow_host: AllowHost = None,
    model: ModelFlags,
) -> None:
    """Write a suite for an adapter, a server or recorded answers. Never overwrites a file."""
    import jinja2

    from sway import presets
    from sway.cli.starter import Starter
    from sway.files import check_writable, write_new
    from sway.models.locating import check_local_files
    from sway.probes.base import Probe
    from sway.results.text import printable
    from sway.suite import registry, yaml_tree
    from sway.suite.context import LoadContext
    from sway.suite.load import build_suite
    from sway.suite.schema import suite_schema

    if os.path.lexists(out):
        raise InputError(f"{out}: this already exists. Move it, or name another file with --out.")
    models = model.with_fine_tune(fine_tune, data)
    starter = Starter(
        "sway init",
        models,
        data=data,
        train=train,
        labels=labels,
        sample=sample,
        single_purpose=single_purpose,
        hosts=allow_host or (),
    )
    check_writable(out)

    def beside_suite(name: str) -> str:
        if not Path(name).exists():
            return name
        try:
            relative = Path(os.path.relpath(Path(name).absolute(), out.parent.resolve())).as_posix()
        except ValueError:  # on another drive
            return str(Path(name).absolute())
        return relative if relative.startswith("../") else f"./{relative}"

    def written(field: str, value: Any) -> str:
        if field in _ITEMS and sample:
            value = {"path": beside_suite(value), "sample": sample}
        elif field in (*_ITEMS, *_MODELS):
            value = beside_suite(value)
        return json.dumps(value, ensure_ascii=False)

    rows = starter.heldout.items if starter.heldout else ()
    template = jinja2.Template(
        Path(__file__).with_name("suite.yaml.jinja").read_text(encoding="utf-8"),
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    render = partial(
        template.render,
        written=written,
        schema=_SCHEMA_FILE,
        models=models,
        train=train,
        entries=[*starter.entries, presets.NULLS] if starter.has_weights else starter.entries,
        plain_text=not all(getattr(i, "is_chat", None) or isinstance(i.prompt, list) for i in rows),
    )
    suite = build_suite(
        yaml_tree.parse(render(questions={}), str(out)), LoadContext(str(out), out.parent), ""
    )
    questions = {one.name: one.plain_question for one in suite.probes if isinstance(one, Probe)}
    check_local_files(suite.models)
    write_new(out, render(questions=questions))
    if not os.path.lexists(schema := out.with_name(_SCHEMA_FILE)):
        write_new(schema, json.dumps(suite_schema(registry.working_kinds()), indent=2) + "\n")

    for warning in (*suite.notes, *starter.warnings):
        typer.echo(printable(f"warning: {warning}"), err=True)
    hosts = [word for host in allow_host or () for word in ("--allow-host", host)]
    typer.echo(printable(f"Wrote {out}. Run it with: sway run {shlex.join([str(out), *hosts])}"))
