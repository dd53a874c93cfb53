import contextlib

import typer

from sway.cli.command import command
from sway.errors import InputError, plural

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Show, trim or clear saved work."
)


@app.command()
@command
def info() -> None:
    """Show where the cache is, and what it holds."""
    from sway.cache import SECTIONS, cache_folder, entries, size_limit

    limit = size_limit()
    typer.echo(cache_folder())
    for section in SECTIONS:
        sizes = []
        for path in entries(cache_folder(), section):
            with contextlib.suppress(FileNotFoundError):
                sizes.append(path.stat().st_size)
        typer.echo(f"  {section:<14}{plural(len(sizes), 'file'):>14}{sum(sizes) / 1e6:>10.1f} MB")
    typer.echo(f"  {'limit':<28}{limit / 1e6:>10.1f} MB")


@app.command()
@command
def trim() -> None:
    """Delete the least recently used work, until the rest fits in SWAY_CACHE_SIZE."""
    from sway import cache

    deleted = cache.trim(cache.cache_folder(), cache.size_limit())
    typer.echo(f"Deleted {plural(deleted, 'file')} from {cache.cache_folder()}")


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
