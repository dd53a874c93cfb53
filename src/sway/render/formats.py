"""The formats that a report can be written in. A renderer is imported only when it is used."""

from importlib import import_module
from typing import TYPE_CHECKING, Literal

from sway.results.text import BACKSLASH, JSON_ESCAPE, XML_ESCAPE, no_ci_commands

if TYPE_CHECKING:
    from sway.results.report import Report

Format = Literal["json", "terminal", "md", "junit", "csv", "latex", "html"]
SUFFIXES: dict[Format, str] = {
    "json": ".json",
    "md": ".md",
    "junit": ".xml",
    "csv": ".csv",
    "latex": ".tex",
    "html": ".html",
}
"""The formats for files, in the order to write them: the source of the rest first, slowest last."""

_MODULES = {"md": "markdown", "csv": "spreadsheet", "html": "pages.report"}
_ESCAPES = {"json": JSON_ESCAPE, "junit": XML_ESCAPE, "html": XML_ESCAPE}


def render(report: "Report", name: Format) -> str:
    if name == "json":
        text = report.as_json()
    else:
        text = import_module(f"sway.render.{_MODULES.get(name, name)}").render(report)
    return no_ci_commands(text, _ESCAPES.get(name, BACKSLASH))
