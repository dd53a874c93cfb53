"""The layouts of HumanEval, MBPP and Spider. Each function rewrites a record in place."""

import re
from collections.abc import Callable, Collection
from typing import Any

from sway.suite.items.values import unpack

Record = dict[str, Any]

_ANSWERS = {"completion", "answer", "response", "target", "messages", "references"}
_OF_TESTS = ("test_imports", "test_setup_code", "test_list", "test", "entry_point")


def solution(record: Record, mapped: Collection[str], note: Callable[[str], None]) -> None:
    """Their names for the right answer."""
    if record.keys() & _ANSWERS:
        return
    if "canonical_solution" in record:
        record["completion"] = record.pop("canonical_solution")
    elif "question" in record and "query" in record and record.keys() & {"db_id", "db", "database"}:
        record["completion"] = record.pop("query")
    elif "code" in record and isinstance(tests := unpack(record.get("test_list")), list):
        record["completion"] = record.pop("code")
        task = next((name for name in ("text", "prompt") if name in record), None)
        if task and not mapped and isinstance(record[task], str) and "assert" not in record[task]:
            note(
                'each prompt is followed by its "test_list", which names the function; for the '
                f"task alone, write {{path: FILE, columns: {{prompt: {task}}}}}"
            )
            record["prompt"] = "\n".join([record.pop(task), "It must pass:", *map(str, tests), ""])


def tests(record: Record) -> None:
    """Gathers their columns into `tests`. The columns stay, in `metadata`."""
    script = record.get("test") if "assert" in str(record.get("test")) else None
    own = unpack(record.get("tests") or script or record.get("test_list"))
    if not isinstance(own, str | list):
        return
    parts = [*_listed(record.get("test_imports")), *_listed(record.get("test_setup_code"))]
    parts += _listed(own)
    whole = "\n".join(map(str, parts))
    is_unused = re.search(r"(?m)^def check\(", whole) and not re.search(r"(?m)^\s*check\(", whole)
    if is_unused and "entry_point" in record:
        parts.append(f"check({record['entry_point']})")
    record["tests"] = own if parts == [own] else parts
    moved = {name: record.pop(name) for name in _OF_TESTS if name in record}
    if moved and isinstance(given := unpack(record.get("metadata", {}), "{"), dict):
        record["metadata"] = moved | given


def _listed(value: Any) -> list[Any]:
    value = unpack(value)
    return value if isinstance(value, list) else [value] if value else []
