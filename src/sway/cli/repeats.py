"""A flag that takes one value and is given two. The parser would silently keep the last."""

from collections import defaultdict
from typing import Any

import typer
from typer.core import TyperCommand

from sway.errors import listing, quoted
from sway.results.text import printable

_SETTINGS = {"json", "markdown", "junit", "html", "out", "best", "chosen", "weights", "name"}
_SETTINGS |= {"dtype", "device", "quantize"}
"""With the numbers, those that a script may set and its caller override. The others name input."""


class RepeatsChecked(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = {
            flag: option
            for option in self.params
            for flag in option.opts
            if flag.startswith("-") and not getattr(option, "is_flag", False)
        }
        given: dict[str, dict[str, None]] = defaultdict(dict)
        words = iter(args[: args.index("--")] if "--" in args else args)
        for word in words:
            flag, joined, value = word.partition("=")
            if flag in options:
                given[flag][value if joined else next(words, "")] = None
        for flag, values in given.items():
            option = options[flag]
            if len(values) < 2 or option.multiple:
                continue
            said = printable(f"takes one value, and was given {listing(map(quoted, values))}")
            if option.metavar != "N" and option.name not in _SETTINGS:
                raise typer.BadParameter(f"it {said}. Keep one.", param_hint=flag)
            typer.echo(f"note: {flag} {said}. The last is used.", err=True)
        return super().parse_args(ctx, args)
