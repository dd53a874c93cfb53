"""The reports that a command's flags ask for."""

from pathlib import Path

from sway.cli.flags import RunFlags
from sway.render.formats import SUFFIXES, Format

Output = tuple[Format, Path]


def reports_asked(flags: RunFlags) -> list[Output]:
    named: dict[Format, Path | None] = {
        "json": flags.json,
        "md": flags.markdown,
        "junit": flags.junit,
        "html": flags.html,
    }
    outputs = [(name, path) for name, path in named.items() if path]
    return outputs + every_format(flags.out) if flags.out else outputs


def every_format(folder: Path) -> list[Output]:
    return [(name, folder / f"report{suffix}") for name, suffix in SUFFIXES.items()]
