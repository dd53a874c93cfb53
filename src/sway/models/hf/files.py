"""Finding the base and the fine-tune, and refusing them before anything heavy is imported."""

import json
import os.path
from dataclasses import dataclass, replace
from pathlib import Path

from sway.errors import InputError, listing, quoted
from sway.events import Events
from sway.models.hf.adapter.files import Adapter, open_adapter
from sway.models.hf.training_folder import (
    CONFIG,
    checkpoints,
    checkpoints_hint,
    is_finished_model,
    is_whole_model,
)
from sway.models.hub import NoSuchRevision
from sway.models.identity import hub_commit
from sway.models.stamps import Stamp
from sway.suite.context import looks_like_hub_id
from sway.suite.hub_path import HubPath
from sway.suite.models import Models

CHECKPOINT_FILES = (
    "*config*.json", "*.safetensors*", "pytorch_model*", "*token*", "vocab*", "merges.txt",
    "*.model", "*.jinja", "*/*.jinja", "*.py", "chat_template*", "tekken.json",
    "modules.json", "[0-9]_*/*", "value_head*",
)  # fmt: skip


@dataclass(frozen=True)
class Checkpoint:
    name: str
    """A folder or a Hub id."""
    commit: str | None = None
    """Pins a Hub model, so that every file comes from one commit."""
    stamp: Stamp | None = None
    """Pins a folder."""


@dataclass(frozen=True)
class ModelFiles:
    base: Checkpoint
    adapter: Adapter | None = None
    tuned: Checkpoint | None = None

    @property
    def stamps(self) -> list[Stamp]:
        return [part.stamp for part in (self.base, self.adapter, self.tuned) if part and part.stamp]


def check_local_files(models: Models) -> None:
    """As much of `locate` as needs no network."""
    models = _sorted_out(models)
    if models.adapter and Path(models.adapter).exists():
        adapter = open_adapter(models.adapter).sound(without_torch=True)
        names = [models.base or _named_base(adapter)]
    else:
        names = [name for name in (models.base, models.checkpoint) if name]
    for name in names:
        if Path(name).exists():
            _checkpoint(name, None)


def _sorted_out(models: Models) -> Models:
    """A whole model may be named where an adapter is, so long as its base is named too."""
    if models.adapter and models.base and is_whole_model(Path(models.adapter)):
        return replace(models, adapter=None, checkpoint=models.adapter)
    return models


def _open_adapter(models: Models, events: Events) -> tuple[Adapter, str | None]:
    """It, and the base's revision. A suite may have meant the one beside it for the base."""
    assert models.adapter is not None
    try:
        return open_adapter(models.adapter), models.revision
    except NoSuchRevision as error:
        if models.revision:
            raise
        named = HubPath.parse(models.adapter)
        adapter = open_adapter(str(named._replace(revision=None)))
        try:
            hub_commit(models.base or _named_base(adapter), named.revision, "model")
        except InputError:
            raise error from None
    events.note(
        f"{named.repo} has no revision {quoted(named.revision)}, but its base has, so it is taken "
        'for the base\'s. To say so, write it under "base".'
    )
    return adapter, named.revision


def locate(models: Models, events: Events) -> ModelFiles:
    models = _sorted_out(models)
    for name, revision in (
        (models.base, models.revision),
        (models.checkpoint, models.checkpoint_revision),
    ):
        _note_idle_revision(name, revision, events)
    if models.adapter is None:
        assert models.base is not None
        base = _checkpoint(models.base, models.revision)
        if models.checkpoint is None:
            return ModelFiles(base)
        if models.options.quantize:
            raise InputError(
                f'{models.checkpoint}: "quantize" works with adapters, not with a merged or full '
                "fine-tune, whose change would be lost in the rounding. Remove it."
            )
        return ModelFiles(base, tuned=_checkpoint(models.checkpoint, models.checkpoint_revision))

    adapter, revision = _open_adapter(models, events)
    for warning in adapter.sound(without_torch=True).warnings:
        events.note(warning)
    name, named = models.base or _named_base(adapter), adapter.config.get("base_model_name_or_path")
    if named and name != named and Path(name).resolve() != Path(named).resolve():
        events.note(
            f"The adapter says that it was trained on {named}, and it is scored on {name}. "
            "If those differ, so do the results from what you would deploy."
        )
    hinted = adapter.config.get("revision") if name == named and not revision else None
    if hinted:
        try:
            return ModelFiles(_checkpoint(name, hinted), adapter)
        except InputError:
            events.note(
                f"{name} has no revision {quoted(hinted)}, which the adapter names; using main."
            )
    _note_idle_revision(name, revision, events)
    return ModelFiles(_checkpoint(name, revision), adapter)


def _note_idle_revision(name: str | None, revision: str | None, events: Events) -> None:
    if name and revision and Path(name).exists():
        events.note(f'{name} is a folder, so "revision" does nothing; you can remove it.')


def _named_base(adapter: Adapter) -> str:
    name: str | None = adapter.config.get("base_model_name_or_path")
    fix = 'Name the base with --base, or with "models: {base: {base: ...}}" in a suite.'
    if not name:
        raise InputError(f"{adapter.name}: {CONFIG} does not say what its base is. {fix}")
    for folder in (Path(), adapter.folder.parent):
        if os.path.isdir(folder / name):  # noqa: PTH112 - is false for impossible names
            return str((folder / name).absolute())
    if not looks_like_hub_id(name):
        raise InputError(f"{adapter.name}: its base, {name}, no longer exists. {fix}")
    return name


def _checkpoint(name: str, revision: str | None) -> Checkpoint:
    folder = Path(name)
    if not folder.exists():
        return Checkpoint(name, hub_commit(name, revision, "model"))
    stamp = Stamp.of(folder, CHECKPOINT_FILES)
    if (folder / CONFIG).exists():
        raise InputError(
            f"{name}: this holds {CONFIG}, so transformers would attach that adapter and the "
            'result would be no base. Give an adapter as "adapter"; if the folder also holds a '
            "whole model, move the adapter's files out."
        )
    try:
        json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError):
        raise InputError(
            f"{name}: there is no readable config.json, so this is not a transformers checkpoint. "
            + (checkpoints_hint(folder) or "Name the folder that save_pretrained wrote.")
        ) from None
    return Checkpoint(name, stamp=stamp)


def latest_checkpoint(folder: Path) -> tuple[Path, list[Path]]:
    """The newest checkpoint that was written to the end, and the newer ones that were not."""
    found = checkpoints(folder) if folder.is_dir() else []
    for index in reversed(range(len(found))):
        try:
            if (
                is_finished_model(found[index])
                or open_adapter(str(found[index])).tensors is not None
            ):
                return found[index], found[index + 1 :]
        except InputError:
            continue
    seen = f"none of {listing((p.name for p in found), 10)} is complete" if found else "it has none"
    raise InputError(f"{folder}: --latest looks for a checkpoint-N, and {seen}. Name an adapter.")
