"""From a YAML file to a checked suite, with every problem listed at once."""

import copy
import hashlib
import json
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sway.errors import InputError, did_you_mean, quoted
from sway.suite import dlm_sway, registry, yaml_tree
from sway.suite.context import LoadContext, adapter_argument
from sway.suite.items.readers.decoding import read_blocks
from sway.suite.models import Models
from sway.suite.problems import explain
from sway.suite.spec import Defaults, Envelope, ProbeSpec

MAX_SUITE_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Suite:
    """A suite whose fields and items have been checked. Made by `load_suite`."""

    source: str
    digest: str
    models: Models
    defaults: Defaults
    probes: tuple[ProbeSpec, ...]
    notes: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    """The files and folders that it names: items, models and all else."""
    models_are_arguments: bool = False
    """Whether the caller named them for this run, rather than the suite's file."""
    as_written: tuple[ProbeSpec, ...] = ()
    """The probes before `only` chose among them, if it has."""

    def only(self, names: Collection[str]) -> "Suite":
        """The same suite with other probes disabled. Entries that only configure it stay."""
        known = [probe.name for probe in self.probes]
        for name in names:
            if name not in known:
                hint = did_you_mean(name, known, "Probes")
                raise InputError(f"{self.source}: no probe is named {quoted(name)}. {hint}")
        probes = tuple(
            probe.model_copy(update={"enabled": probe.name in names})
            if getattr(probe, "category", None)
            else probe
            for probe in self.probes
        )
        return replace(self, probes=probes, as_written=self.as_written or self.probes)


def load_suite(
    path: str | Path, *, adapter: str | Path | None = None, sample: int | None = None
) -> Suite:
    """Read and check a suite file, loading no model. `adapter` replaces the suite's fine-tune.

    `sample` draws that many items from each source.
    Raises InputError, which lists every problem found.
    """
    return read_suite(Path(path), None if adapter is None else str(adapter), sample=sample)


def read_suite(
    path: Path,
    adapter: str | None,
    also_check: Callable[[Models], object] | None = None,
    sample: int | None = None,
) -> Suite:
    context = LoadContext(str(path), path.parent, sample=sample)
    if not path.exists():
        raise InputError(f"{path}: there is no such suite file. Correct the path.")
    text = ""
    for block in read_blocks(path, context.note):
        text += block
        if max(path.stat().st_size, len(text)) > MAX_SUITE_BYTES:
            raise InputError(f"{path}: over the limit of 16 MiB for a suite. Move items to files.")
    data = yaml_tree.parse(text, context.source)
    if not isinstance(data, dict):
        raise InputError(f'{path}: a suite is a mapping with a "suite:" list of probes. Add one.')
    data = dlm_sway.translated(data, context)
    if adapter is not None:
        data = _with_adapter(data, adapter, context)
    suite = build_suite(data, context, hashlib.sha256(text.encode()).hexdigest(), also_check)
    return replace(suite, models_are_arguments=adapter is not None)


def suite_from_flags(command: str, data: dict[str, Any], sample: int | None = None) -> Suite:
    """A suite that a command put together. Its paths are relative to the working directory."""
    asked = {key: value for key, value in data.items() if key != "models"}  # as with --adapter
    digest = hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()
    suite = build_suite(data, LoadContext(command, sample=sample), digest)
    return replace(suite, models_are_arguments=True)


def models_from_flags(command: str, models: dict[str, Any]) -> Models:
    nothing = {"name": "nothing", "kind": "null_adapter"}
    return suite_from_flags(command, {"models": models, "suite": [nothing]}).models


def build_suite(
    data: dict[str, Any],
    context: LoadContext,
    digest: str,
    also_check: Callable[[Models], object] | None = None,
) -> Suite:
    """Check a suite's data. If it is refused, the problems that `also_check` finds are added."""
    if context.sample is not None:
        if context.sample < 1:
            raise InputError(f"the sample is {context.sample} items. Give 1 or more.")
        digest = hashlib.sha256(f"{digest} sample {context.sample}".encode()).hexdigest()
    problems: list[str] = []
    try:
        envelope = Envelope.model_validate(data, context=context)
    except ValidationError as error:
        problems += explain(error, Envelope, data, context.source)
        failed = {problem["loc"][0] for problem in error.errors() if problem["loc"]}
        sound = {key: data[key] for key in data.keys() - failed} | {"suite": [None]}
        envelope = Envelope.model_validate(sound, context=context)
    models, defaults = envelope.models.resolve(), envelope.defaults
    context.seed, context.models = defaults.seed, models

    entries = data.get("suite")
    context.train = _training_data(defaults, entries if isinstance(entries, list) else [], context)
    if context.train:
        defaults = defaults.model_copy(update={"train": context.train[0]})
    probes: list[ProbeSpec] = []
    places: dict[str, str] = {}
    for index, entry in enumerate(entries if isinstance(entries, list) else []):
        line = getattr(entries, "lines", {}).get(index)
        place = f"{context.source}:{line}" if line else context.source
        try:
            probes.append(checked_probe(entry, defaults, context, place))
        except InputError as error:
            problems += error.problems
        name = entry.get("name") if isinstance(entry, dict) else None
        if isinstance(name, str) and places.setdefault(name.strip(), place) is not place:
            problems.append(
                f"{place}: the name {quoted(name)} is already used at {places[name.strip()]}. "
                "Give each probe its own."
            )
    if problems:
        try:
            if also_check:
                also_check(models)
        except InputError as error:
            problems += error.problems
        raise InputError(*problems)
    if context.sample is not None and not context.sample_applies:
        context.note("--sample does nothing here: no probe has items that can be sampled.")
    notes = tuple(context.notes)
    files = tuple(dict.fromkeys(context.found))
    return Suite(context.source, digest, models, defaults, tuple(probes), notes, files)


def _training_data(defaults: Defaults, entries: list[Any], context: LoadContext) -> list[Any]:
    """What one probe names counts for all. If that is at fault, the probe itself will say so."""
    sources = [] if defaults.train is None else [defaults.train]
    for entry in entries:
        with suppress(InputError, ValidationError):
            named = isinstance(entry, dict) and isinstance(entry.get("kind"), str)
            if (
                named
                and "train" in entry
                and "train" in registry.probe_class(entry["kind"]).inherits
            ):
                source = Defaults.model_validate({"train": entry["train"]}, context=context).train
                if source is not None and source not in sources:
                    sources.append(source)
    return sources


def checked_probe(entry: Any, defaults: Defaults, context: LoadContext, place: str) -> ProbeSpec:
    if not isinstance(entry, dict):
        raise InputError(f'{place}: a probe is a mapping. Give it a "name" and a "kind".')
    subject = f"probe {quoted(entry['name'])}" if isinstance(entry.get("name"), str) else "probe"
    if not isinstance(entry.get("kind"), str):
        raise InputError(
            f'{place}: {subject} needs a "kind": one of {", ".join(registry.kinds())}.'
        )
    try:
        kind = registry.probe_class(entry["kind"])
    except InputError as error:
        line = getattr(entry, "lines", {}).get("kind")
        place = f"{context.source}:{line}" if line else place
        raise InputError(f"{place}: {subject}: {error}") from error
    kind = kind.chosen_for(entry, context)
    inherited = {name: getattr(defaults, name) for name in kind.inherits}
    inherited = {name: value for name, value in inherited.items() if value is not None}
    try:
        probe = kind.model_validate(inherited | entry, context=context)
    except ValidationError as error:
        raise InputError(*explain(error, kind, entry, context.source, subject)) from None
    probe.note_idle(kind.idle, entry, context.note)
    return probe


def _with_adapter(data: dict[str, Any], adapter: str, context: LoadContext) -> dict[str, Any]:
    """The data with its fine-tune replaced, before the one that it names is looked for."""
    located = adapter_argument(adapter)
    data = copy.copy(data)
    models = data["models"] = copy.copy(data.get("models")) or {}
    if isinstance(models, dict):
        ft = models["ft"] = copy.copy(models.get("ft")) or {}
        if isinstance(ft, dict):
            base = models.get("base")
            if "adapter" not in ft and isinstance(base, dict) and "base" in base:
                for key in ("base", "revision"):
                    ft.pop(key, None)
            if "adapter" not in ft and "path" in ft and isinstance(base, dict) and "path" in base:
                ft["path"] = base["path"]
            if isinstance(old := ft.get("adapter"), str):  # which these two described
                ft.pop("subfolder", None)
                if not LoadContext(folder=context.folder).find(old):
                    ft.pop("revision", None)
            ft["adapter"] = located
    return data
