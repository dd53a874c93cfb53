"""Failures to reach a model on the Hugging Face Hub, in words that name the fix."""

from collections.abc import Iterator
from contextlib import contextmanager

from sway.errors import InputError, first_line
from sway.models.memory import is_out_of_memory


class NoSuchRevision(InputError):
    pass


_NO_REVISION = 'has no such revision. Correct "revision".'


@contextmanager
def hub_errors(name: str, what: str) -> Iterator[None]:
    """Turn an I/O failure while fetching or reading `name` into an InputError."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise
        cause = _cause(error, what)
        kind = NoSuchRevision if cause.endswith(_NO_REVISION) else InputError
        raise kind(f"{name}: {cause}") from error


def _cause(error: BaseException, what: str) -> str:
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in chain:
        chain.append(link)
        link = link.__cause__ or link.__context__
    kinds = {kind.__name__ for link in chain for kind in type(link).__mro__}
    statuses = {getattr(getattr(link, "response", None), "status_code", None) for link in chain}
    if "GatedRepoError" in kinds:
        return f"this {what} is gated. Request access on its Hub page, then run `hf auth login`."
    if "RevisionNotFoundError" in kinds:
        return f"this {what} {_NO_REVISION}"
    if "RepositoryNotFoundError" in kinds or statuses & {401, 403, 404}:
        return (
            f"there is no such folder, and the Hub serves no such {what}. Correct the name, or "
            "run `hf auth login` if it is private."
        )
    if kinds & {"LocalEntryNotFoundError", "OfflineModeIsEnabled", "TransportError"}:
        return (
            f"there is no such folder, and this {what} is not in the cache while the Hub is out "
            "of reach. Correct the path, or connect to the network."
        )
    if "trust_remote_code" in str(error):
        return (
            f"this {what} runs its own Python code. If you trust it, set "
            '"trust_remote_code: true" under "models", and pass --trust-remote-code.'
        )
    if "ignore_mismatched_sizes" in str(error):
        return "its weights have other shapes than its config.json says. Restore its own config."
    return f"cannot load this {what}: {first_line(error)}. Check that its files are complete."
