import contextlib

import typer

from sway.cli.command import command
from sway.errors import InputError, plural

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Show or clear saved work.")


@app.command()
@command
def info() -> None:
    """Show where the cache is, and what it holds."""
    from sway.cache import SECTIONS, cache_folder, entries

    typer.echo(cache_folder())
    for section in SECTIONS:
        sizes = []
        for path in entries(cache_folder(), section):
            with contextlib.suppress(FileNotFoundError):
                sizes.append(path.stat().st_size)
        typer.echo(f"  {section:<14}{plural(len(sizes), 'file'):>14}{sum(sizes) / 1e6:>10.1f} MB")


@app.command()
@command
def clear() -> None:
    """Delete all saved work. This is safe even while sway is running."""
    from sway.cache import SECTIONS, cache_folder, entries

    paths = [path for section in SECTIONS for path in entries(cache_folder(), section)]
    for path in paths:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"{path}: cannot delete it: {error.strerror}. Fix that.") from None
    typer.echo(f"Deleted {plural(len(paths), 'file')} from {cache_folder()}")
