"""What fields need to know while a suite is loading: where it is, and where to leave notes."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationInfo

from sway.errors import InputError, did_you_mean, quoted
from sway.suite.hub_path import HubPath, is_hub_path

_HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


@dataclass
class LoadContext:
    source: str = "<suite>"
    folder: Path = Path()
    notes: list[str] = field(default_factory=list)
    loaded: dict[Any, Any] = field(default_factory=dict)
    """Item files already read, since probes often share one."""
    found: list[Path] = field(default_factory=list)
    """Every file and folder that a field named, so that no output takes its place."""
    unused: dict[str, set[str]] = field(default_factory=dict)
    """By file, the columns that no probe has read."""
    sample: int | None = None
    """From `--sample`. It takes the place of each source's own `sample`."""
    sample_applies: bool = False
    """Whether any items were read that could be sampled."""
    seed: int = 0
    servers: set[str] = field(default_factory=set)
    """Every server that a field named, whether or not this run uses it."""
    train: list[Any] = field(default_factory=list)
    """Each source of training data that the suite names, as it is written there."""

    models: Any = None
    """The suite's `Models`, once they are known."""

    @property
    def has_model(self) -> bool:
        return bool(self.models and self.models.any)

    @property
    def has_fine_tune(self) -> bool:
        return bool(self.models and self.models.ft)

    @property
    def has_weights(self) -> bool:
        """Whether sway runs the fine-tune itself, if there is one."""
        return not (self.models and (self.models.ft_engine or self.models.recording))

    @property
    def has_base(self) -> bool:
        """Only a fine-tune whose weights sway lacks can be without one."""
        return self.has_weights or bool(self.models.baseline or self.models.base_engine)

    @classmethod
    def of(cls, info: ValidationInfo) -> "LoadContext":
        return info.context if isinstance(info.context, LoadContext) else cls()

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def use_columns(self, names: set[str]) -> None:
        """Take back the note on each file whose unused columns are all among these."""
        for source, unused in self.unused.items():
            if unused <= names:
                unused.clear()
                start = f"{source}: columns not used: "
                self.notes[:] = [text for text in self.notes if not text.startswith(start)]

    def find(self, name: str) -> Path | None:
        """The path beside the suite, else the one in the working directory, else None."""
        path = Path(os.path.expanduser(name))  # noqa: PTH111 - leaves an unknown ~user alone
        if os.path.exists(self.folder / path):  # noqa: PTH110 - is false for impossible names
            self.found.append(self.folder / path)
            return self.folder / path
        if os.path.exists(path):  # noqa: PTH110
            self.note(f"{name} is not beside {self.source}; using the working directory's.")
            self.found.append(path)
            return path
        return None

    def existing(self, name: str) -> Path:
        path = self.find(name) if name else None
        if path is None:
            raise ValueError(self._missing(name))
        return path

    def path_or_hub_id(self, name: str) -> str:
        if not name.strip():
            raise ValueError("it is empty. Give a folder or a Hub id.")
        if path := self.find(name):
            return str(path.absolute())
        if not looks_like_hub_id(name):
            raise ValueError(self._missing(name))
        return name

    def adapter(self, name: str) -> str:
        return str(HubPath.parse(name)) if is_hub_path(name) else self.path_or_hub_id(name)

    def _missing(self, name: str) -> str:
        wanted = self.folder / name
        folder = wanted.parent
        beside = [entry.name for entry in folder.iterdir()] if os.path.isdir(folder) else []  # noqa: PTH112
        hint = did_you_mean(wanted.name, beside) if beside else ""
        fix = hint if hint.startswith("Did") else "Correct the path."
        return f"{quoted(name, 200)} does not exist (looked in {folder.absolute()}). {fix}"


def looks_like_hub_id(name: str) -> bool:
    return _HUB_ID.fullmatch(name) is not None


def adapter_argument(name: str) -> str:
    """An adapter named on the command line or in a call, and so not relative to a suite."""
    try:
        return LoadContext().adapter(name)
    except ValueError as error:
        raise InputError(f"the adapter: {error}") from None


def _existing(name: str, info: ValidationInfo) -> str:
    return str(LoadContext.of(info).existing(name).absolute())


def _path_or_hub_id(name: str, info: ValidationInfo) -> str:
    return LoadContext.of(info).path_or_hub_id(name)


def _adapter(name: str, info: ValidationInfo) -> str:
    return LoadContext.of(info).adapter(name)


AdapterName = Annotated[str, AfterValidator(_adapter)]
"""As `PathOrHubId`, or a `HubPath`."""

LocalPath = Annotated[str, AfterValidator(_existing)]
"""A file or folder, relative to the suite. Becomes absolute."""

PathOrHubId = Annotated[str, AfterValidator(_path_or_hub_id)]
"""A folder, which becomes absolute, or else a Hugging Face Hub id."""
