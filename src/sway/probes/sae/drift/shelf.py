"""The SAEs that were trained, kept on disk until the run's artifacts are written."""

import re
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from sway.errors import InputError
from sway.models.sae.dictionary import Dictionary
from sway.models.sae.training import save_topk
from sway.probes.base import Artifact


class Shelf:
    def __init__(self, blocks: Sequence[int] | None, model: str | None) -> None:
        self._blocks, self._model = blocks, model
        self._folder = Path(tempfile.mkdtemp())
        self._lost: dict[str, InputError] = {}
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)

    def put(self, sae: Dictionary, hook: str, name: str) -> None:
        folder = self._folder / "saes" / re.sub(r"[^\w.]|^\.", "_", hook) / name
        try:
            save_topk(sae, folder, hook, self._blocks, model=self._model)
        except InputError as error:  # the chain goes on, and the run says what is missing
            shutil.rmtree(folder, ignore_errors=True)
            self._lost[folder.relative_to(self._folder).as_posix()] = error

    def artifacts(self) -> dict[str, Artifact]:
        files = (path for path in sorted(self._folder.rglob("*")) if path.is_file())
        names = (path.relative_to(self._folder).as_posix() for path in files)
        return {name: partial(self._move, name) for name in (*names, *self._lost)}

    def _move(self, name: str, path: Path) -> None:
        if error := self._lost.get(name):
            raise error.__cause__ or error
        shutil.move(self._folder / name, path)
