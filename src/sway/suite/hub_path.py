"""An adapter on the Hub as one name, spelled as the Hub's own library spells it."""

import re
from typing import NamedTuple, Self
from urllib.parse import quote, unquote

_PATH = re.compile(r"hf://?(\w[\w.-]*/\w[\w.-]*)(?:@(refs/pr/\d+|[^/]+))?(?:/(.*))?")


class HubPath(NamedTuple):
    repo: str
    revision: str | None = None
    subfolder: str = ""

    @classmethod
    def parse(cls, name: str) -> Self:
        """`hf://OWNER/NAME@REVISION/SUBFOLDER`, or a plain Hub id."""
        if found := _PATH.fullmatch(name):
            return cls(found[1], found[2] and unquote(found[2]), (found[3] or "").strip("/"))
        return cls(name)

    def __str__(self) -> str:
        if not (self.revision or self.subfolder):
            return self.repo
        at = f"@{quote(self.revision, safe='')}" if self.revision else ""
        return f"hf://{self.repo}{at}/{self.subfolder}".rstrip("/")


def is_hub_path(name: str) -> bool:
    return _PATH.fullmatch(name) is not None
