"""The fields that probes of sparse autoencoders share."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import AfterValidator, ValidationInfo

from sway.errors import InputError, listing, quoted
from sway.models.requests import Activations
from sway.models.sae.hub import fetch
from sway.models.sae.layouts import locate
from sway.probes.base import ModelProbe
from sway.suite.context import LoadContext
from sway.suite.hub_path import HubPath, is_hub_path
from sway.suite.items import Item, Items
from sway.suite.problems import located

POOR_NMSE = 0.5


def sae_path(name: str, context: LoadContext) -> str:
    """Where the SAE lies, once it has been fetched if it is on the Hub."""
    if not is_hub_path(name):
        is_local = context.find(name) or context.find(name.partition("/")[0] or name)
        if is_local or not is_hub_path(f"hf://{name}"):
            return str(context.existing(name).absolute())
        name = f"hf://{name}"
    with located():
        return str(fetch(HubPath.parse(name)))


def _sae_path(name: str, info: ValidationInfo) -> str:
    return sae_path(name, LoadContext.of(info))


SaePath = Annotated[str, AfterValidator(_sae_path)]


class SaeProbe(ModelProbe):
    category: ClassVar = "structure"

    texts: Items[Item] | None = None
    """What the model reads, to give the activations: a list or a file."""

    def measurements(self) -> tuple[Activations, ...]:
        return (Activations(items=self.texts, truncate=self.truncate),) if self.texts else ()

    def identify_file(self, path: Path, content_hash: Callable[[Path], str]) -> object:
        """An SAE can be named by any one of its files, and its folder's name can give its hook."""
        try:
            saved = locate(path)
        except InputError:  # activations, or a model's checkpoint
            return content_hash(path)
        about = asdict(saved) | {
            "weights": content_hash(saved.weights),
            "config": str(saved.config),
        }
        return content_hash(path), about

    def _one_input(self, *inputs: tuple[str, ...]) -> None:
        """Exactly one of these sets of fields must be written, and all of it."""
        given = [names for names in inputs if any(getattr(self, n) is not None for n in names)]
        if len(given) != 1:
            choices = "; or ".join(" and ".join(map(quoted, names)) for names in inputs)
            raise ValueError(f"it takes one input, not {len(given)}. Give {choices}.")
        if missing := [name for name in given[0] if getattr(self, name) is None]:
            present = next(name for name in given[0] if name not in missing)
            raise ValueError(f'"{present}" needs "{missing[0]}" too. Add it.')

    def _only_with_texts(self, *names: str) -> None:
        idle = [n for n in names if n in self.model_fields_set and getattr(self, n) is not None]
        if idle and self.texts is None:
            fields = listing(map(quoted, idle), 9)
            raise ValueError(f'{fields} can only go with "texts". Remove it.')


def check_blocks(blocks: Sequence[int], size: int) -> None:
    if any(low >= high for low, high in pairwise([0, *blocks])) or blocks[-1] != size:
        hint = f"Write {list(accumulate(blocks))}." if sum(blocks) == size else "Correct them."
        raise ValueError(
            f'"blocks" are cumulative widths, rising to the dictionary\'s {size:,} latents, and '
            f"{list(blocks)} are not. {hint}"
        )
