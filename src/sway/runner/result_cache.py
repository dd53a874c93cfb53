"""Whole results in the cache, so that an unchanged probe needs no model at all."""

import json
import os.path
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sway.cache import key_of
from sway.errors import InputError
from sway.models.environment import library_versions
from sway.models.identity import code_of, content_hash
from sway.models.protocol import ModelIdentity
from sway.models.stamps import Stamp
from sway.probes.base import Probe
from sway.results.record import Record
from sway.results.report import ModelProvenance, ProbeResult
from sway.runner.artifacts import Files
from sway.runner.context import RunContext
from sway.runner.null_adapter import NullAdapter
from sway.scorers.base import Scorer
from sway.stats.arrays import objects
from sway.suite.items import Items

_KEPT_BYTES = 2**24
"""Artifacts larger than this in all are not saved: asking for them runs the probe again."""


class Outcome(Record):
    """A probe's result, and all else that it contributes to a report."""

    result: ProbeResult
    notes: list[str] = []
    model: ModelProvenance | None = None
    has_chats: bool = False
    encoders: dict[str, str] = {}
    """The sentence encoders that it turned out to need, each with its identity."""


@dataclass
class ResultCache:
    context: RunContext
    null_spec: NullAdapter
    model: ModelIdentity
    others: Mapping[str, Sequence[str | None]]
    """By probe: the key of each other model that it runs."""
    model_names: Sequence[str | None]
    witnesses: Mapping[str, Sequence[Probe]]
    _keys: dict[str, str] = field(default_factory=dict)

    def get(self, probe: Probe, *, whole: bool) -> tuple[Outcome, dict[str, bytes]] | None:
        """`whole` says that a result without its artifacts will not do."""
        arrays = self._kept(probe) and self.context.cache.get_arrays("results", self._key(probe))
        if not arrays or (whole and not arrays["whole"]):
            return None
        if not set(arrays["mentions"]) <= self._names(probe):
            return None  # the content is the same, but the result says where it used to be
        outcome = Outcome.model_validate_json(arrays["outcome"].tobytes())
        try:
            if any(
                self.context.encoder(name).identity != was for name, was in outcome.encoders.items()
            ):
                return None
        except InputError:
            return None
        return outcome, dict(zip(arrays["names"], map(bytes, arrays["files"]), strict=True))

    def put(self, probe: Probe, outcome: Outcome, files: Files) -> None:
        if self._kept(probe) and outcome.result.verdict != "error":
            made = {name: file for name, file in files.items() if isinstance(file, bytes | Path)}
            size = sum(f.stat().st_size if isinstance(f, Path) else len(f) for f in made.values())
            kept = made if size <= _KEPT_BYTES else {}
            contents = [f.read_bytes() if isinstance(f, Path) else f for f in kept.values()]
            shown = [outcome.model_dump_json(include={"result", "notes"}).encode(), *contents]
            arrays = {
                "outcome": np.frombuffer(outcome.model_dump_json().encode(), np.uint8),
                "whole": np.array(len(kept) == len(files)),
                "mentions": objects(n for n in self._names(probe) if _mention(shown, n)),
                "names": objects(kept),
                "files": objects(np.frombuffer(content, np.uint8) for content in contents),
            }
            self.context.cache.put_arrays("results", self._key(probe), arrays)

    def _names(self, probe: Probe) -> set[str]:
        """What the models and files are called, where the key has only their content."""
        names = set(filter(None, self.model_names))
        _by_content(probe.model_dump(mode="json"), lambda path: names.add(str(path)))
        return names

    def _kept(self, probe: Probe) -> bool:
        known = all(self.others[probe.name]) and (self.model.key or probe.needs == "nothing")
        return (
            bool(known)
            and probe.saves_its_result
            and self.context.cache.enabled
            and (self.null_spec.cache or probe.needs != "fine_tune")
        )

    def _key(self, probe: Probe) -> str:
        """Worked out once, before the probe runs, in case a file changes while it does."""
        if probe.name not in self._keys:
            nulls = self.null_spec.model_dump(exclude={"name", "alpha", "weight"})
            fields = probe.model_dump(mode="json", exclude={"name", "enabled"})
            self._keys[probe.name] = key_of(
                probe.name,
                _by_content(fields, lambda path: probe.identify_file(path, self._hash)),
                sorted(probe.model_fields_set - {"enabled"}),
                [repr(value.meta) for _, value in probe if isinstance(value, Items)],
                probe.training_data and probe.training_data.identity,
                (probe.version, code_of(type(probe)), library_versions()),
                [*map(self._of_scorer, probe.scorers())],
                [recording.name for recording in probe.recordings().values()],
                self.context.seed,
                self.model.key if probe.needs != "nothing" else None,
                self.others.get(probe.name, []),  # a witness need not be among those that run
                [*map(self._key, self.witnesses.get(probe.name, ()))],
                nulls if probe.needs == "fine_tune" else None,
            )
        return self._keys[probe.name]

    def _of_scorer(self, scorer: Scorer) -> object:
        files = sorted({path for item in scorer.items for path in scorer.files(item)})
        scorer.context = self.context
        return code_of(type(scorer)), scorer.identity(), [*map(self._hash, files)]

    def _hash(self, path: Path) -> str:
        if path.is_absolute():
            self.context.stamps.append(Stamp.of(path))
        return content_hash(path, self.context.cache)


def _mention(texts: Sequence[bytes], name: str) -> bool:
    forms = {json.dumps(name, ensure_ascii=escaped)[1:-1] for escaped in (True, False)}
    return any(form.encode(errors="replace") in text for form in {name, *forms} for text in texts)


def _by_content(value: Any, content_of: Callable[[Path], object]) -> Any:
    """The value, with each file or folder that it names replaced by what is in it."""
    if isinstance(value, dict):
        return [(key, _by_content(inner, content_of)) for key, inner in value.items()]
    if isinstance(value, list):
        return [_by_content(inner, content_of) for inner in value]
    if not isinstance(value, str) or not value.strip("/"):
        return value
    is_file = os.path.isfile(value)  # noqa: PTH113 - is false for impossible names
    if Path(value).is_absolute():
        return content_of(Path(value)) if is_file or os.path.isdir(value) else value  # noqa: PTH112
    # sway's own paths are absolute, so this may be a word that only happens to name a file.
    return [value, content_of(Path(value))] if is_file else value
