"""`@pytest.mark.sway(spec="suite.yaml")`: one test for each probe of a suite.

pytest loads this module in every session, so it imports the rest of sway only for a marked test.
"""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from sway.errors import InputError

if TYPE_CHECKING:
    from sway.results.report import ProbeResult, Report
    from sway.suite.load import Suite

_FIXTURE = "sway_result"


@dataclass(eq=False)
class _Marked:
    """One marked function's suite. It runs once, for whichever of its tests were selected."""

    suite: "Suite | None" = None
    trusted: bool = False
    hosts: Collection[str] = ()
    allow_code: bool = False
    problem: str | None = None
    report: "Report | None" = None

    def result(self, name: str, session: pytest.Session) -> "ProbeResult | None":
        from sway.runner.run import run

        if self.suite and self.report is None and self.problem is None:
            chosen = [
                case[1]
                for item in session.items
                if (case := _case(item)) is not None and case[0] is self
            ]
            try:
                self.report = run(
                    self.suite.only(chosen),
                    trust_remote_code=self.trusted,
                    allow_hosts=self.hosts,
                    allow_code=self.allow_code,
                )
            except InputError as error:
                self.problem = str(error)
        return self.report[name] if self.report else None


def _case(item: pytest.Item) -> Any:
    return item.callspec.params.get(_FIXTURE) if hasattr(item, "callspec") else None


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "sway(spec, adapter=None, trust_remote_code=False, allow_hosts=(), allow_code=False): "
        "one test for each probe",
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    mark = metafunc.definition.get_closest_marker("sway")
    if mark is None:
        return
    try:
        marked, names = _load(metafunc.definition.path.parent, *mark.args, **mark.kwargs)
    except (InputError, TypeError) as error:
        marked, names = _Marked(problem=f"@pytest.mark.sway: {error}"), ["suite"]
    if _FIXTURE not in metafunc.fixturenames:
        metafunc.fixturenames.append(_FIXTURE)
    metafunc.parametrize(_FIXTURE, [(marked, name) for name in names], ids=names, indirect=True)


def _load(
    folder: Path,
    spec: str | Path,
    adapter: str | Path | None = None,
    trust_remote_code: bool = False,
    allow_hosts: Collection[str] = (),
    allow_code: bool = False,
) -> tuple[_Marked, list[str]]:
    from sway.runner.plan import plan
    from sway.suite.load import load_suite

    def beside_test(path: str | Path) -> str | Path:
        return folder / path if (folder / path).exists() else path

    suite = load_suite(beside_test(spec), adapter=adapter and beside_test(adapter))
    if not (names := [probe.name for probe in plan(suite).probes]):
        raise InputError(f"{spec}: no probe is enabled. Enable one.")
    return _Marked(suite, trust_remote_code, allow_hosts, allow_code), names


@pytest.fixture
def sway_result(request: pytest.FixtureRequest) -> "ProbeResult | None":
    """This test's probe's result, for assertions of your own."""
    if not hasattr(request, "param"):
        pytest.fail(f'{_FIXTURE} needs @pytest.mark.sway(spec="suite.yaml").', pytrace=False)
    marked, name = request.param
    result: ProbeResult | None = marked.result(name, request.session)
    return result


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """The verdict decides first. The function's own body runs only after a pass."""
    if (case := _case(item)) is None:
        if isinstance(item, pytest.Function) and item.get_closest_marker("sway"):
            pytest.fail(
                "@pytest.mark.sway: pytest cannot make a test for each probe out of a "
                "unittest.TestCase. Mark a plain function instead.",
                pytrace=False,
            )
        return
    from sway.results.text import no_ci_commands

    marked, name = case
    result = marked.result(name, item.session)
    if result is None:
        pytest.fail(no_ci_commands(marked.problem), pytrace=False)
    if result.verdict == "skip":
        pytest.skip(no_ci_commands(result.message))
    if result.verdict != "pass":
        pytest.fail(
            no_ci_commands(f"{result.kind}: {result.verdict}: {result.message}"), pytrace=False
        )
