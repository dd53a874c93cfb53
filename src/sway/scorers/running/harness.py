"""The script that runs inside the sandbox. It imports nothing of sway, which is not there."""

import ast
import errno
import json
import os
import resource
import sys
import types
from typing import Any, TypeGuard

_ANSWER, _TESTS = "<answer>", "<tests>"
_SHOWN = 100
_OPEN_FILES, _THREADS = 256, 256


class _Unrunnable(Exception):
    """The tests need more than a plain call."""


class _Watch(ast.NodeTransformer):
    """Passes what each call in an asserted comparison returns through `_seen`."""

    def visit_Assert(self, node: ast.Assert) -> ast.Assert:
        if isinstance(test := node.test, ast.Compare) and isinstance(test.left, ast.Call):
            test.left = ast.Call(ast.Name("__seen__", ast.Load()), [test.left], [])
        return node


_returned: dict[int, object] = {}


def _seen(value: object) -> object:
    if (value == object()) is True:
        raise TypeError("it returns an object that claims to equal anything")
    _returned[sys._getframe(1).f_lineno] = value
    return value


def _limit(job: dict[str, Any]) -> None:
    for kind, most in (
        (resource.RLIMIT_CPU, job["seconds"]),
        (resource.RLIMIT_AS, job["megabytes"] * 2**20),
        (resource.RLIMIT_FSIZE, job["file_bytes"]),
        (resource.RLIMIT_NOFILE, _OPEN_FILES),
        (resource.RLIMIT_NPROC, _THREADS),
        (resource.RLIMIT_CORE, 0),
    ):
        resource.setrlimit(kind, (most, most))


def _run(sources: list[str], tests: str) -> None:
    """The answer is imported, so its `if __name__ == "__main__"` does not run. The tests' does."""
    module = sys.modules["solution"] = types.ModuleType("solution")
    for source in sources:
        exec(compile(source, _ANSWER, "exec"), vars(module))
    tree = ast.parse(tests)
    named = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    vars(module).update(__name__="__main__", __seen__=_seen)
    if "unittest" in tests:
        vars(__import__("unittest"))["main"] = lambda *_, **__: None  # its cases are run below
    exec(compile(ast.fix_missing_locations(_Watch().visit(tree)), _TESTS, "exec"), vars(module))
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            _run_class(getattr(module, node.name), is_used=node.name in named)
        elif _is_test(node) and node.name not in named:
            _call(getattr(module, node.name), len(node.args.args) - len(node.args.defaults))


def _is_test(node: ast.stmt) -> TypeGuard[ast.FunctionDef | ast.AsyncFunctionDef]:
    return isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name.startswith("test")


def _call(test: Any, arguments: int) -> None:
    if arguments:
        raise _Unrunnable(f"{test.__name__} takes arguments, which only pytest could give it")
    if isinstance(result := test(), types.CoroutineType):
        __import__("asyncio").run(result)


def _run_class(kind: Any, *, is_used: bool) -> None:
    unittest = sys.modules.get("unittest")
    if unittest and issubclass(kind, unittest.TestCase):
        unittest.defaultTestLoader.loadTestsFromTestCase(kind).debug()
    elif kind.__name__.startswith("Test") and not is_used:
        for name in (name for name in vars(kind) if name.startswith("test")):
            case = kind()
            if hasattr(case, "setup_method"):
                raise _Unrunnable(f"{kind.__name__} has a setup_method, which only pytest runs")
            _call(getattr(case, name), getattr(case, name).__code__.co_argcount - 1)


def _short(text: str) -> str:
    text = " ".join(text[: 10 * _SHOWN].split())
    return text if len(text) <= _SHOWN else f"{text[: _SHOWN - 3]}..."


def _outcome(error: BaseException, job: dict[str, Any]) -> tuple[bool | None, str]:
    number, is_in_tests, trace = 0, False, error.__traceback__
    while trace:
        if is_in_tests := trace.tb_frame.f_code.co_filename == _TESTS:
            number = trace.tb_lineno
        trace = trace.tb_next
    line = _short(job["tests"].split("\n")[number - 1]) if number else ""
    if isinstance(error, _Unrunnable):
        return None, str(error)
    if isinstance(error, ModuleNotFoundError):
        return None, f"it needs the module {error.name}, which is not installed"
    if isinstance(error, SystemExit):
        if not error.code and is_in_tests and "exit(" in line:
            return True, ""  # a script may end so
        return False, "it exits before the tests end"
    if isinstance(error, MemoryError):
        return False, f"it takes more than {job['megabytes']:,} MB of memory"
    if isinstance(error, OSError) and error.errno in (errno.EFBIG, errno.ENOSPC):
        return False, "it prints or writes too much"
    if isinstance(error, AssertionError) and line:
        got = f": it gives {_short(repr(_returned[number]))}" if number in _returned else ""
        return False, f"it fails `{line}`{got}"
    raised = _short(f"{type(error).__name__}: {error}").rstrip(": ")
    return False, f"it raises {raised}" + (f", in `{line}`" if line else "")


def _main() -> None:
    job = json.load(sys.stdin)
    report, secret, write, dumps = os.dup(1), job.pop("secret"), os.write, json.dumps
    sys.path += job["packages"]
    __import__("site").setquit()  # exit() and quit()
    _limit(job)
    os.dup2(os.open("/tmp/.printed", os.O_WRONLY | os.O_CREAT), 1)
    os.dup2(1, 2)
    write(report, b"started\n")
    outcome: tuple[bool | None, str]
    try:
        _run(job["sources"], job["tests"])
        outcome = True, ""
    except BaseException as error:
        outcome = _outcome(error, job)
    write(report, f"{secret}{dumps(outcome)}\n".encode())
    os._exit(0)  # without waiting for the program's threads


if __name__ == "__main__":
    _main()
