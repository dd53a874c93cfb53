import json
import os.path
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sway.cli.command import command
from sway.cli.flags import DATA_HELP, AdapterArgument, Labels, ModelFlags, Sample, SinglePurpose
from sway.errors import InputError, listing

if TYPE_CHECKING:
    from sway.cli.first_steps import HeldOut
    from sway.suite.items import Items

_SCHEMA_FILE = "sway.schema.json"
_ITEMS = ("target", "prompts", "triples", "data")


@command
def init(
    adapter: AdapterArgument,
    data: Annotated[str, typer.Option("--data", metavar="F", help=DATA_HELP)],
    train: Annotated[
        str | None, typer.Option("--train", metavar="F", help="Items that were trained on.")
    ] = None,
    out: Annotated[Path, typer.Option("--out", metavar="F", help="The suite to write.")] = Path(
        "suite.yaml"
    ),
    labels: Labels = None,
    sample: Sample = None,
    single_purpose: SinglePurpose = False,
    *,
    model: ModelFlags,
) -> None:
    """Write a commented suite for an adapter. Never overwrites a file."""
    import jinja2

    from sway.cli import other_tasks
    from sway.cli.first_steps import TARGET, read_items
    from sway.files import check_writable, write_new
    from sway.models.locating import check_local_files
    from sway.results.text import printable
    from sway.suite import registry, yaml_tree
    from sway.suite.context import LoadContext, adapter_argument
    from sway.suite.load import build_suite
    from sway.suite.schema import suite_schema

    if os.path.lexists(out):
        raise InputError(f"{out}: this already exists. Move it, or name another file with --out.")
    task = other_tasks.textless_task(
        model.as_models(adapter_argument(adapter)), labels, "sway init"
    )
    heldout = None if task else read_items(data, "--data", sample)
    trained = read_items(train, "--train", sample) if train is not None and not task else None
    check_writable(out)

    def written(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False)

    def beside_suite(name: str) -> str:
        if not Path(name).exists():
            return name
        try:
            relative = Path(os.path.relpath(Path(name).absolute(), out.parent.resolve())).as_posix()
        except ValueError:  # on another drive
            return str(Path(name).absolute())
        return relative if relative.startswith("../") else f"./{relative}"

    def source(name: str) -> Any:
        return {"path": beside_suite(name), "sample": sample} if sample else beside_suite(name)

    models = model.as_models(beside_suite(adapter_argument(adapter)))
    if model.base:
        models["base"]["base"] = beside_suite(model.base)
    leakage = heldout and trained and trained.learning == heldout.learning == TARGET
    values: dict[str, Any] = {"train": source(train) if train and leakage else None}
    if heldout:
        values |= _for_text(heldout)
    elif task:
        chosen = other_tasks.probes_for(task, data, None, labels)
        values["chosen"] = [
            (
                other_tasks.QUESTIONS[probe["name"]],
                {k: source(v) if k in _ITEMS else v for k, v in probe.items()},
            )
            for probe in chosen
        ]
    template = jinja2.Template(
        Path(__file__).with_name("suite.yaml.jinja").read_text(encoding="utf-8"),
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    text = template.render(
        written=written,
        schema=_SCHEMA_FILE,
        models=models,
        single_purpose=single_purpose,
        data=source(data),
        **values,
    )
    suite = build_suite(yaml_tree.parse(text, str(out)), LoadContext(str(out), out.parent), "")
    check_local_files(suite.models)
    write_new(out, text)
    if not os.path.lexists(schema := out.with_name(_SCHEMA_FILE)):
        write_new(schema, json.dumps(suite_schema(registry.working_kinds()), indent=2) + "\n")

    warnings = list(suite.notes)
    if train is not None and task:
        warnings.append(
            "leakage is left out, and --train is not read, since this model writes no text."
        )
    elif trained and not leakage:
        warnings.append("leakage is left out, since it takes items with one answer, and no pairs.")
    if heldout and trained:
        warnings += _overlap(heldout.items, trained.items)
    for warning in warnings:
        typer.echo(printable(f"warning: {warning}"), err=True)
    typer.echo(printable(f"Wrote {out}. Run it with: sway run {out}"))


def _for_text(heldout: "HeldOut") -> dict[str, Any]:
    """What the template needs to know of a language model's items."""
    from sway.cli.first_steps import SPILLOVER_TOLERANCE
    from sway.probes.generation.validity import infer_schema

    kind, field = heldout.learning or (None, None)
    items, questions = heldout.items, heldout.questions or ()
    topics = [item.topic for item in items]
    answers = [text for q in questions if not q.target.calls for text in q.target.references]
    return {
        "kind": kind,
        "field": field,
        "tolerance": heldout.tolerance if questions else None,
        "spillover_tolerance": SPILLOVER_TOLERANCE,
        "least_accuracy": heldout.least_accuracy if questions else None,
        "answer_schema": infer_schema(answers) if len(answers) >= len(questions) else None,
        "all_chats": all(getattr(i, "is_chat", None) or isinstance(i.prompt, list) for i in items),
        "has_topics": None not in topics and len(set(topics)) > 1 and len(topics) >= 20,
    }


def _overlap(items: "Items[Any]", trained: "Items[Any]") -> list[str]:
    shared = sorted(set(range(len(items))) - set(items.not_in(trained)))
    warning = (
        f"{len(shared)} of {len(items)} held-out items also occur in the training data "
        f"({listing(items.places[i] for i in shared)}), so the probes would count "
        "memorising as learning. Remove them."
    )
    return [warning] if shared else []
