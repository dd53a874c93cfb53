"""The fields of a suite. Each docstring feeds `--help` and the JSON Schema."""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import Annotated, Any, ClassVar

from pydantic import (
    Field,
    PlainValidator,
    ValidationInfo,
    field_validator,
)

from sway.errors import quoted
from sway.results.report import Category
from sway.suite.context import LoadContext
from sway.suite.items.source import ItemSource
from sway.suite.mapping import Name, Spec
from sway.suite.models import ModelsSpec

SUITE_VERSION = 1

Alpha = Annotated[float, Field(ge=1e-5, le=0.2)]
Share = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0)]
Weights = dict[Category, Weight]


def _as_written(value: Any, info: ValidationInfo) -> Any:
    if value is not None and not (isinstance(value, list) and value):
        ItemSource.parse(value).locate(LoadContext.of(info))
    return value


_Source = str | ItemSource | list[Any] | None


class Defaults(Spec):
    train: Annotated[_Source, PlainValidator(_as_written, json_schema_input_type=_Source)] = None
    """What the fine-tune was trained on. Held-out items that copy it are left out of every figure,
    and a fail names the rows that may have taught it."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds every subset, shuffle, clustering, interval and null."""
    alpha: Alpha = 0.01
    """The accepted chance that a probe passes on noise."""
    top_k: int | None = Field(None, ge=1)
    """The `top_k` of divergence probes that set none."""
    truncate: bool = False
    """The `truncate` of probes that set none."""
    coverage_threshold: Share | None = None
    """`sway gate` also fails when `score.overall` is below this."""
    score_weights: Weights | None = None
    """Category weights for `score.overall`."""


class ProbeSpec(Spec):
    """The fields that every entry of `suite` takes."""

    inherits: ClassVar[tuple[str, ...]] = ("alpha",)
    """Fields that take their value from `defaults` when the entry sets none."""
    idle: ClassVar[tuple[str, ...]] = ()
    """Common fields that mean nothing for this kind. They get no flag, and a note if written."""

    name: Name
    """This probe's name in the report. Unique within the suite."""
    kind: str
    """Which probe to run."""
    enabled: bool = True
    """Set to false to leave this entry out of the run."""
    weight: Weight = 1.0
    """This probe's weight within its category, for `score.overall`."""
    alpha: Alpha = 0.01
    """The accepted chance of passing on noise. Defaults to the suite's."""
    assert_z_gte: float = 3.0
    """How many standard deviations above a costly null a pass must lie."""

    @classmethod
    def variants(cls) -> Sequence[type["ProbeSpec"]]:
        """Classes that serve this kind for other shapes of item."""
        return ()

    @classmethod
    def chosen_for(cls, entry: dict[str, Any], context: LoadContext) -> type["ProbeSpec"]:
        """This class, or the one of its `variants` that is to check and run the entry."""
        return cls

    def note_idle(
        self, idle: Iterable[str], written: Container[str], note: Callable[[str], None]
    ) -> None:
        for name in filter(written.__contains__, idle):
            note(f'probe {quoted(self.name)}: "{name}" does nothing here; you can remove it.')


class Envelope(Spec):
    """A sway suite: which models to load, and which probes to run on them."""

    version: int = SUITE_VERSION
    """The suite format."""
    models: ModelsSpec = Field(default_factory=ModelsSpec)
    """Only needed by probes that run a language model."""
    defaults: Defaults = Field(default_factory=Defaults)
    """Settings for the whole suite."""
    suite: list[Any] = Field(min_length=1)
    """The probes."""

    @field_validator("version")
    @classmethod
    def _known_version(cls, version: int) -> int:
        if version != SUITE_VERSION:
            raise ValueError(
                f"this sway reads version {SUITE_VERSION}, not {version}. Correct it or upgrade."
            )
        return version
