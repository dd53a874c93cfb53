"""Probe kinds, built-in ones too, found through the `sway.probes` entry-point group."""

import contextlib
import inspect
import re
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from sway.errors import InputError, did_you_mean, first_line, quoted
from sway.suite.dlm_sway import NEAREST_KINDS
from sway.suite.spec import ProbeSpec

GROUP = "sway.probes"


@cache
def _entry_points() -> dict[str, list[EntryPoint]]:
    found: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=GROUP):
        found.setdefault(entry.name, []).append(entry)
    return found


def kinds() -> list[str]:
    return sorted(_entry_points())


def working_kinds() -> list[str]:
    """Those that import. `sway list-probes` says what is wrong with the others."""
    working = []
    for kind in kinds():
        with contextlib.suppress(InputError):
            probe_class(kind)
            working.append(kind)
    return working


def load_plugin(name: str, entries: list[EntryPoint], what: str) -> object:
    """The one thing that is registered under a name."""
    sources = sorted({entry.value for entry in entries})
    if len(sources) > 1:
        raise InputError(f'"{name}" is registered by {" and ".join(sources)}. Uninstall one.')
    try:
        return entries[0].load()
    except Exception as error:
        raise InputError(
            f'the "{name}" {what} ({sources[0]}) failed to import: {first_line(error)}. '
            "Repair or uninstall its package."
        ) from error


def probe_class(kind: str) -> type[ProbeSpec]:
    """Import one kind. A broken plugin harms only the suites that use it."""
    entries = _entry_points().get(kind)
    if not entries and kind in NEAREST_KINDS:
        nearest, what = NEAREST_KINDS[kind]
        raise InputError(f'"{kind}" is a dlm-sway kind. Our nearest is "{nearest}", which {what}.')
    if not entries:
        raise InputError(f"unknown kind {quoted(kind)}. {did_you_mean(kind, kinds(), 'Kinds')}")
    loaded = load_plugin(kind, entries, "probe")
    if not (isinstance(loaded, type) and issubclass(loaded, ProbeSpec)):
        raise InputError(
            f'"{kind}" is registered as {entries[0].value}. Make that a sway.Probe class.'
        )
    return loaded


def question_in(spec: type[ProbeSpec]) -> str:
    """The question with which a kind's docstring starts, if it does. A plugin's may be one to
    which "yes" is bad news, so it is only quoted."""
    found = re.match(r"(?:(?!\. ).)*?\?", " ".join((inspect.getdoc(spec) or "").split()))
    if not found:
        return ""
    is_built_in = spec.__module__.startswith("sway.")
    return found[0] if is_built_in else f'Does it pass the test "{found[0]}"'
