"""Fills the templates of every HTML page, in which users' text stays text."""

import base64
import hashlib
import re
from collections.abc import Sequence
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from sway.render import examples
from sway.results.text import cell, excerpt, printable

_LONG_CHARACTERS, _LONG_LINES = 900, 14
"""About what fits in the box that a longer text scrolls in."""
_CODE = re.compile(r"```|^(?: {2}|\t)[ \t]*\S|\A\s*(?:\{\s*\"|\[\s*[{\[\"])", re.MULTILINE)
"""A fence, an indented line or JSON. Such text lines up only in a fixed-width font."""


def fill(template: str, scripts: Sequence[str] = (), **values: object) -> str:
    """`scripts` are files beside the templates. They run as one module, and the page's
    Content-Security-Policy lets nothing else run."""
    environment = Environment(
        loader=PackageLoader("sway.render"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"written": _written, "excerpt": excerpt}
    environment.tests |= {"long": _is_long, "code": _CODE.search}
    folder = files("sway.render") / "templates"
    script = "\n".join((folder / name).read_text("utf-8") for name in scripts)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment.get_template(template).render(
        cell=cell, script=Markup(script), script_hash=digest, **values
    )


def _written(text: str) -> Markup:
    if blank := examples.placeholder(text):
        return Markup("<i>{}</i>").format(blank)
    return escape(examples.whole(text))


def _is_long(text: str) -> bool:
    return len(text) > _LONG_CHARACTERS or text.count("\n") > _LONG_LINES
