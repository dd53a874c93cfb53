import inspect

from sway.cli.command import command
from sway.errors import InputError


@command
def list_probes() -> None:
    """List the kinds of probe, built-in and third-party."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from sway.suite.registry import kinds, probe_class

    table = Table("kind", "category", "question", box=None, pad_edge=False)
    table.columns[0].no_wrap = table.columns[1].no_wrap = True
    for kind in kinds():
        try:
            probe = probe_class(kind)
        except InputError as error:
            table.add_row(Text(kind), "broken", Text(str(error)))
        else:
            question = (inspect.getdoc(probe) or "").split("\n\n")[0].replace("\n", " ")
            table.add_row(Text(kind), getattr(probe, "category", None) or "-", Text(question))
    Console().print(table)
