"""`match: FILE.py:FUNCTION`: the user's own function. Its file is only read until a run starts."""

import ast
import numbers
import re
import sys
import traceback
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sway.errors import InputError, did_you_mean, first_line, quoted
from sway.scorers.base import Sample, Score, Scorer, ScorerOptions
from sway.suite.context import LoadContext

_NAMED = re.compile(r"[^{].*\.py(?::.*)?")
_RETURNS = "Return True or False, a number from 0 to 1, None to abstain, or a Score."


def names_a_function(match: str) -> bool:
    return bool(_NAMED.fullmatch(match))


def located(match: str, context: LoadContext) -> str:
    """With its file's whole path. Raises ValueError if the file cannot hold that function."""
    file, _, name = match.rpartition(":")
    if not (file.endswith(".py") and name.isidentifier()):
        raise ValueError(f"{quoted(match, 200)} names no function. Write FILE.py:FUNCTION.")
    path = context.existing(file).absolute()
    tree = _tree(path)
    if not re.search(rf"\b{name}\b|import \*", ast.unparse(tree)):
        defined = [one.name for one in tree.body if isinstance(one, ast.FunctionDef)]
        raise ValueError(f"{file} has no {quoted(name)}. {did_you_mean(name, defined, 'It has')}")
    return f"{path}:{name}"


def _tree(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes(), path.name)
    except (OSError, SyntaxError, ValueError) as error:
        raise ValueError(
            f"{path} cannot be read as Python: {first_line(error)}. Correct it."
        ) from None


class Function(Scorer):
    cost = "program"
    needs_references = False

    def __init__(self, items: Sequence[Sample], match: str) -> None:
        super().__init__(items, ScorerOptions())
        file, _, self._name = match.rpartition(":")
        self._path = Path(file)
        self.title = f"{self._path.name}:{self._name}"
        self.graded = not self._returns_bool()  # type: ignore[misc]

    @property
    def code_to_run(self) -> str:
        return f"{self._path}, with all your rights"

    def identity(self) -> object:
        return self._name

    def files(self, item: Sample) -> Sequence[Path]:
        return self._sources

    def prepare(self) -> None:
        self._function = self._load()

    def score_batch(self, samples: Sequence[Sample]) -> list[Score]:
        scores = []
        with self._beside_its_file():
            for sample in samples:
                with self._explained(f"on the answer to {quoted(sample.question)}"):
                    returned = self._function(sample)
                scores.append(self._as_score(returned))
        return scores

    def _returns_bool(self) -> bool:
        return any(
            isinstance(one, ast.FunctionDef)
            and one.name == self._name
            and one.returns is not None
            and ast.unparse(one.returns) in ("bool", "bool | None", "Optional[bool]")
            for one in _tree(self._path).body
        )

    @cached_property
    def _sources(self) -> list[Path]:
        """The file, and the modules and packages beside it that it imports."""
        found, folder = [self._path], self._path.parent
        for path in found:  # which grows
            with suppress(ValueError):  # importing it will say what is wrong
                for name in sorted(_imports(_tree(path))):
                    own = [*folder.glob(f"{name}.py"), *sorted(folder.glob(f"{name}/**/*.py"))]
                    found += [one for one in own if one not in found]
        return found

    @cached_property
    def _function(self) -> Callable[[Sample], Any]:
        return self._load()

    def _load(self) -> Callable[[Sample], Any]:
        """From the source, since compiled files go by the second and could hide an edit."""
        neighbours = set(map(str, self._sources))
        for name, loaded in list(sys.modules.items()):
            if name != "__main__" and getattr(loaded, "__dict__", {}).get("__file__") in neighbours:
                del sys.modules[name]
        module = types.ModuleType(f"sway_match_{self._path.stem}")
        module.__file__, sys.modules[module.__name__] = str(self._path), module
        with self._beside_its_file(), self._explained("while its file was imported"):
            code = compile(self._path.read_bytes(), self._path, "exec", dont_inherit=True)
            exec(code, vars(module))
        function: Callable[[Sample], Any] | None = getattr(module, self._name, None)
        if not callable(function):
            raise InputError(f"{self._path} has no function {quoted(self._name)}. Define it.")
        return function

    @contextmanager
    def _beside_its_file(self) -> Iterator[None]:
        folder, writes = str(self._path.parent), sys.dont_write_bytecode
        sys.path.insert(0, folder)
        sys.dont_write_bytecode = True
        try:
            yield
        finally:
            sys.path.remove(folder)
            sys.dont_write_bytecode = writes

    @contextmanager
    def _explained(self, when: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f":{one.lineno}" for one in frames if one.filename == str(self._path)]
            fix = "Correct it." if lines else "It must take one argument, the sample."
            raise InputError(
                f"{self._path}{''.join(lines[-1:])}: {self._name} raised {type(error).__name__} "
                f"{when}: {first_line(error)}. {fix}"
            ) from error

    def _as_score(self, returned: Any) -> Score:
        score = returned if isinstance(returned, Score) else Score(returned)
        value: Any = score.value
        if value is None:
            return Score(None, score.answer, score.reason or f"{self._name} returned None")
        if not (isinstance(value, numbers.Real | np.bool_) and 0 <= float(value) <= 1):
            raise InputError(f"{self.title} returned {quoted(repr(value))}. {_RETURNS}")
        if not self.graded and value not in (0, 1):
            raise InputError(f'{self.title} returned {value}. Remove its "-> bool".')
        reason = score.reason or (f"{self._name} returned {value}" if value < 1 else "")
        return Score(float(value), None if score.answer is None else str(score.answer), str(reason))


def _imports(tree: ast.Module) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module:
            names.add(node.module)
    return {name.partition(".")[0] for name in names}
