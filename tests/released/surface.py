"""What the installed sway offers, found through its public entry points alone.

A surface maps each owner (a command, a mapping in a suite, a class) to its members. A member that
starts with "needs" is something that the user must give. To print the surface:

    python tests/released/surface.py ADAPTER
"""

import dataclasses
import inspect
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import ClassVar, get_args

import safetensors
import typer
from typer.testing import CliRunner

import sway
from sway.cli import app
from sway.probes import kit

NEEDS = "needs "
PUBLIC_MODULES = ("sway", "sway.probes.kit", "sway.trainer")
NOT_FOR_USERS = {"architecture.md", "benchmarks.md"}
_PYTHON_SPAN = re.compile(r"```python.*?```|`\w+=`|`\w+\.\w+`|`[A-Z]\w+`", re.S)
OPERATORS = {"__getitem__", "__iter__", "__len__", "__call__"}
TEXTS = [f"Salt the water {count} times." for count in range(24)]


def collect(adapter):
    """The surface. Any causal model's adapter will do: it is only run to see what gets written."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        return by_owner(
            *_command("sway", typer.main.get_command(app)),
            *_kinds(),
            *_schema("suite"),
            *_schema("report"),
            *_written_files(folder, adapter),
            *_exit_codes(folder),
            *python_names(),
            *_pytest(folder),
        )


def by_owner(*pairs):
    found = {}
    for owner, member in pairs:
        found.setdefault(owner, set()).add(member)
    return {owner: sorted(members) for owner, members in sorted(found.items())}


def documented(surface, docs):
    """The part of a surface that the user docs in this folder show as code. Only it is promised."""
    pages = {page.name: page.read_text(encoding="utf-8") for page in docs.glob("*.md")}
    everywhere = _words_in_code(text for name, text in pages.items() if name not in NOT_FOR_USERS)
    # A Python name is often a common word too, so it counts only where Python is taught.
    python = _words_in_code([pages["writing-a-probe.md"]])
    for name in ("commands.md", "ci.md", "callback.md"):
        python |= _words_in_code(_PYTHON_SPAN.findall(pages[name]))

    def shown(owner, member):
        if owner.startswith(("sway.", "module ")):
            names = [*owner.removeprefix("module ").removesuffix("()").split("."), member]
            return python.issuperset(set(names) - OPERATORS - {"callable"})
        if owner == "exit codes" or member.startswith("argument "):
            return True
        name = re.sub(r"^(tensor |metadata |[-.]+)", "", member)
        return re.match(r"[\w-]*", name.rpartition("/")[2])[0].replace("-", "_") in everywhere

    kept = {}
    for owner, members in surface.items():
        needs = [member for member in members if member.startswith(NEEDS)]
        offers = [member for member in members if member not in needs and shown(owner, member)]
        promised = sorted(offers + needs)
        # Many fields take items, and what an item may hold is recorded for the first of them.
        repeat = owner.startswith(("suite.", "column aliases")) and promised in kept.values()
        if not repeat and (set(offers) - {"callable"} or (offers and not needs)):
            kept[owner] = promised
    return kept


def _words_in_code(pages):
    spans = (span for page in pages for span in re.findall(r"```.*?```|`[^`]+`", page, re.S))
    return {word.replace("-", "_") for span in spans for word in re.findall(r"\w[\w-]*", span)}


def broken_promises(saved, current):
    """What `current` has lost, and what it newly requires. Other additions break nothing."""
    broken = []
    for owner, members in saved.items():
        before, now = set(members), set(current.get(owner, ()))
        broken += [f"{owner}: {m} is gone" for m in before - now if not m.startswith(NEEDS)]
        broken += [f"{owner}: now {m}" for m in now - before if m.startswith(NEEDS)]
    return sorted(broken)


def as_json(surface):
    lines = (f"{json.dumps(owner)}: {json.dumps(members)}" for owner, members in surface.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def cli(*arguments):
    """The output of a command that must succeed."""
    result = CliRunner().invoke(app, [str(argument) for argument in arguments])
    assert result.exit_code == 0, f"sway {arguments}: {result.output}"
    return result.stdout


def cli_with_plugin(folder, module, classes, *arguments):
    """Run sway in a process where `module`, a file, is installed with these classes by kind."""
    info = folder / "plugin-0.dist-info"
    info.mkdir(exist_ok=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plugin\nVersion: 0\n")
    entries = "".join(f"{kind} = {module.stem}:{name}\n" for kind, name in classes.items())
    (info / "entry_points.txt").write_text(f"[sway.probes]\n{entries}")
    path = filter(None, [str(folder), str(module.parent), os.environ.get("PYTHONPATH")])
    return subprocess.run(
        [sys.executable, "-m", "sway", *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(path)},
        capture_output=True,
        text=True,
    )


def write_suite(folder, *probes, **top):
    path = folder / "suite.yaml"
    path.write_text(json.dumps({**top, "suite": [{"name": p["kind"], **p} for p in probes]}))
    return path


def _command(owner, command, parent=None):
    arguments = [param for param in command.params if param.param_type_name == "argument"]
    context = command.context_class(command, parent, **command.context_settings)
    for param in command.get_params(context):
        names = [*param.opts, *param.secondary_opts]
        if param in arguments:
            names = [f"argument {arguments.index(param) + 1}"]
        yield from ((owner, name) for name in names)
        usage, _ = param.get_help_record(context) or ("", "")
        for choices in re.findall(r"<(\w+\|[\w|]+)>", usage):
            yield from ((owner, f"{names[0]} = {choice}") for choice in choices.split("|"))
        if param.multiple or param.nargs == -1:
            yield owner, f"{names[0]} repeated"
        if param.required:
            yield owner, NEEDS + names[0]
    for name, inner in getattr(command, "commands", {}).items():
        yield owner, name
        yield from _command(f"{owner} {name}", inner, context)


def _kinds():
    """`sway probe KIND` is built when it is called, so its flags are read from its help."""
    for entry in entry_points(group="sway.probes"):
        spec = entry.load()
        if entry.dist.name != "sway-probes" or not issubclass(spec, sway.Probe):
            continue
        yield "sway probe", entry.name
        for flags in re.findall(r"^  (-\S.*?)(?:  |$)", cli("probe", entry.name, "--help"), re.M):
            yield from ((f"sway probe {entry.name}", f) for f in re.findall(r"-[\w-]+", flags))
        for name, field in spec.model_fields.items():
            for alias, meaning in _aliases(field.annotation):
                yield f"column aliases of {entry.name}.{name}", f"{alias} means {meaning}"


def _aliases(annotation):
    yield from getattr(annotation, "aliases", {}).items()
    for inner in get_args(annotation):
        yield from _aliases(inner)


def _schema(which):
    """Fields by their path in the document, so that no class's name matters."""
    root = json.loads(cli("schema", which))

    def options(node):
        if "$ref" in node:
            return options(root["$defs"][node["$ref"].rpartition("/")[2]])
        inner = node.get("anyOf") or node.get("oneOf")
        return [option for one in inner for option in options(one)] if inner else [node]

    def walk(owner, name, node, above):
        choices = [option for option in options(node) if option not in above]
        path = f"{owner}.{name}" if owner else name
        mappings = [option for option in choices if "properties" in option]
        for option in choices:
            inside = [*above, option]
            if owner:
                values = option.get("enum", [option["const"]] if "const" in option else [])
                yield from ((owner, f"{name} = {value}") for value in values)
                yield from ((owner, f"{name}.{key}") for key in _keys_allowed(option, options))
            if owner and which == "suite" and "type" in option:
                yield owner, f"{name}: {option['type']}"
            tag = option.get("properties", {}).get("type", {}).get("const")
            for key, field in option.get("properties", {}).items():
                yield (here := f"{path}({tag})" if tag else path), key
                yield from walk(here, key, field, inside)
            for case in option.get("allOf", ()):
                kind = case["if"]["properties"]["kind"]["const"]
                yield from walk(owner, f"{name}({kind})", case["then"], inside)
        for key, suffix in (("items", "[]"), ("additionalProperties", "{}")):
            if holders := [option for option in choices if isinstance(option.get(key), dict)]:
                inner = {"anyOf": [option[key] for option in holders]}
                yield from walk(owner, name + suffix, inner, [*above, *holders])
        if mappings and which == "suite":
            required = set.intersection(*(set(m.get("required", ())) for m in mappings))
            yield from ((path, NEEDS + key) for key in required)

    return walk("", which, root, [])


def _keys_allowed(mapping, options):
    return [key for o in options(mapping.get("propertyNames", {})) for key in o.get("enum", ())]


def _written_files(folder, adapter):
    rows = [
        {"text": text, "label": "ab"[i % 2], "embedding": [i % 2, i / 100]}
        for i, text in enumerate(TEXTS)
    ]
    suite = write_suite(
        folder,
        {"kind": "target_lift", "target": TEXTS},
        {"kind": "forgetting", "texts": TEXTS},
        {"kind": "linear_head", "data": rows, "folds": 2, "c_values": [1]},
        {"kind": "null_adapter", "enabled": False},
    )
    cli("sweep", suite, adapter, "--out", folder / "sweep")
    (report,) = folder.glob("sweep/*/report.json")
    out = report.parent
    yield from (("files of sway sweep", path.name) for path in folder.glob("sweep/*.*"))
    yield from (("files of a run", path.relative_to(out).as_posix()) for path in out.rglob("*.*"))
    for table in (folder / "sweep" / "sweep.csv", out / "report.csv"):
        yield from ((table.name, c) for c in table.read_text().splitlines()[0].split(","))
    with safetensors.safe_open(out / "linear_head" / "head.safetensors", "numpy") as head:
        yield from (("head.safetensors", f"tensor {name}") for name in head.keys())  # noqa: SIM118
        yield from (("head.safetensors", f"metadata {name}") for name in head.metadata())
    prediction = (out / "linear_head" / "predictions.jsonl").read_text().splitlines()[0]
    yield from _keys("predictions.jsonl", json.loads(prediction))

    moved = json.loads(report.read_text())
    (result,) = (result for result in moved["probes"] if result["kind"] == "forgetting")
    result["raw"] += 1
    for item in result["items"]:
        item["value"] += 1
    (folder / "moved.json").write_text(json.dumps(moved))
    cli("compare", report, folder / "moved.json", "--json", folder / "comparison.json")
    yield from _keys("comparison", json.loads((folder / "comparison.json").read_text()))


def _keys(owner, value):
    if isinstance(value, list):
        for inner in value:
            yield from _keys(f"{owner}[]", inner)
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield owner, key
            yield from _keys(f"{owner}.{key}", inner)


class Ending(kit.Probe):
    """Ends a run in the way that it is told to."""

    category: ClassVar = "adherence"
    how: str

    def assess(self, context):
        if self.how == "error":
            raise RuntimeError("as asked")
        if self.how.startswith("SIG"):
            signal.raise_signal(signal.Signals[self.how])
        holds = kit.Holds(name="asked", condition=self.how == "pass", holds="yes", fails="no")
        return kit.Finding(raw=0.0, criteria=[holds], evidence=kit.Evidence())


def _exit_codes(folder):
    cases = [("run", "fail"), ("gate", "pass"), ("gate", "fail"), ("run", "a bad suite")]
    for command, how in [*cases, ("run", "error"), ("run", "SIGINT"), ("run", "SIGTERM")]:
        kind = "unknown" if how == "a bad suite" else "ending"
        suite = write_suite(folder, {"kind": kind, "how": how})
        ended = cli_with_plugin(folder, Path(__file__), {"ending": "Ending"}, command, suite)
        yield "exit codes", f"{ended.returncode} from {command} on {how}"


def python_names():
    for name in PUBLIC_MODULES:
        module = import_module(name)
        for member in module.__all__:
            yield f"module {name}", member
            yield from _object(f"{name}.{member}", getattr(module, member))


def _object(owner, value):
    if inspect.isroutine(value):
        yield from _parameters(owner, value)
        return
    is_class = inspect.isclass(value)
    kind = value if is_class else type(value)
    own = [base for base in kind.__mro__ if base.__module__.partition(".")[0] == "sway"]
    names = {n for base in own for n in (*vars(base), *inspect.get_annotations(base))}
    if is_class and hasattr(kind, "model_fields"):
        yield from ((owner, NEEDS + n) for n, f in kind.model_fields.items() if f.is_required())
    elif is_class and (dataclasses.is_dataclass(kind) or issubclass(kind, tuple)):
        yield from _parameters(f"{owner}()", kind)
    elif is_class and "__init__" in names and not getattr(kind, "_is_protocol", False):
        yield from _parameters(f"{owner}()", kind.__init__)
    if is_class:
        yield from ((owner, f"{NEEDS}{n}()") for n in getattr(kind, "__abstractmethods__", ()))
    for name in names - {"model_config"}:
        if name in OPERATORS or not name.startswith("_"):
            yield owner, name
            member = getattr(kind, name, None)
            if inspect.isfunction(member) or inspect.ismethod(member):
                yield from _parameters(f"{owner}.{name}", member)


def _parameters(owner, function):
    owner = owner.removesuffix("()") + "()"
    yield owner, "callable"
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, p in enumerate(parameters, 1):
        if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            yield owner, "*" if p.kind == p.VAR_POSITIONAL else "**"
            continue
        yield owner, p.name
        if p.kind != p.KEYWORD_ONLY:
            yield owner, f"{p.name} at {place}"
        if p.default is p.empty:
            yield owner, NEEDS + p.name


def _pytest(folder):
    def listed(flag):
        command = [sys.executable, "-m", "pytest", flag]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout

    for name, parameters in re.findall(
        r"^@(pytest\.mark\.sway\w*)\((.*?)\):", listed("--markers"), re.M
    ):
        for place, parameter in enumerate(parameters.split(", "), 1):
            word, optional, _ = parameter.partition("=")
            yield name, f"{word} at {place}"
            if not optional:
                yield name, NEEDS + word
    yield from (("pytest fixtures", n) for n in re.findall(r"^sway\w*", listed("--fixtures"), re.M))


if __name__ == "__main__":
    print(as_json(collect(Path(sys.argv[1]).absolute())), end="")
