"""An SAE on the Hugging Face Hub, of which only its own folder's files are fetched."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from sway.errors import InputError
from sway.models.hub import hub_errors
from sway.models.sae.arrays import SUFFIXES
from sway.models.sae.layouts import FILES
from sway.suite.hub_path import HubPath

_SETTINGS = ("cfg.json", "config.json", "runner_cfg.json")


def fetch(named: HubPath) -> Path:
    """Its weights file, in the Hub's cache and with its settings beside it."""
    inner = PurePosixPath(named.subfolder)
    if ".." in inner.parts:
        raise InputError(f"{named}: its subfolder leads out of the repository. Correct it.")
    is_file = inner.suffix in SUFFIXES
    folder, names = (inner.parent, [inner.name]) if is_file else (inner, list(FILES))
    with hub_errors(str(named), "SAE"):
        if (weights := _first(named, folder, names)) is None:
            raise InputError(
                f"{named}: there is no {' or '.join(names)} here, or the Hub is out of reach. "
                "Name the SAE's own folder, as hf://OWNER/NAME/FOLDER."
            )
        for name in _SETTINGS:
            _first(named, folder, [name])
    return weights


def _first(named: HubPath, folder: PurePosixPath, names: Sequence[str]) -> Path | None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    for name in names:
        with suppress(EntryNotFoundError):
            return Path(hf_hub_download(named.repo, str(folder / name), revision=named.revision))
    return None
