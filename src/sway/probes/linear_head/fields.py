"""The fields of `linear_head`, and what can be checked about them without a model."""

from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from sway.errors import did_you_mean, quoted
from sway.models.embeddings import DEFAULT_ENCODER
from sway.models.locating import task_of
from sway.models.requests import Pooling
from sway.probes.base import ModelProbe
from sway.probes.linear_head import rows
from sway.probes.linear_head.rows import Example
from sway.suite.context import LoadContext, PathOrHubId
from sway.suite.items import Items
from sway.suite.items.rows import Label
from sway.suite.items.selection import Selection, check_selection
from sway.suite.mapping import Name
from sway.suite.spec import Share

Source = Literal["column", "encoder", "language_model", "fine_tuned_encoder"]


class LinearHeadFields(ModelProbe):
    data: Items[Example]
    """Rows of `text` and `label`, and optionally `id`, `group`, `fold`, `tags`, `holdout`,
    `baseline` and `embedding`."""
    embedding_model: PathOrHubId | list[PathOrHubId] = Field(DEFAULT_ENCODER, min_length=1)
    """The sentence encoder, or several: the first is judged, and the others are compared with it.
    Not loaded when the rows have an `embedding`. Unless this is set, a sentence encoder under
    `models` takes its place."""
    input_template: str = "{text}"
    """What the encoder or the model reads, such as `query: {text}`."""
    normalize: bool = True
    """Scale each vector to length 1. Given embeddings are left as they are unless you set this."""
    layer: int | None = None
    """Use the suite's own model's hidden states: 0 is the embeddings, and -1 the last layer."""
    pooling: Pooling = "mean"
    """With `layer`: the `mean` over a text's tokens, or its `last` token."""
    c_values: list[Annotated[float, Field(ge=1e-12, le=1e12)]] = Field(
        [0.01, 0.1, 1.0, 10.0, 100.0], min_length=1
    )
    """The inverse strengths of the L2 penalty to choose among."""
    folds: int = Field(5, ge=2)
    """How many folds to make. Not used when the rows have a `fold`."""
    thresholds: list[Share] = [0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
    """The confidences at which abstention and the guard are reported."""
    guard_class: Label | None = None
    """A label whose false positives are costly."""
    guard_threshold: Share | None = None
    """The confidence under which the saved head gives the next-best class instead of the guard."""
    subsets: dict[Name, Selection] | None = None
    """Parts of the data to refit and report in full, as {NAME: {COLUMN: VALUE}}."""
    evaluate_holdout: bool = False
    """Score the holdout rows too. Each look makes them less of a holdout."""
    assert_macro_f1_gte: Share = 0.5
    """The least out-of-fold macro F1."""
    assert_accuracy_gte: Share | None = None
    """The least out-of-fold accuracy."""
    assert_guard_false_rate_lte: Share | None = None
    """The most false positives of `guard_class` as a share of all rows, at `guard_threshold`."""
    assert_beats_base: bool = False
    """The head must get clearly more rows right on the fine-tune's features than on the base's."""
    min_effect: float = Field(0.02, ge=0)
    """The smallest change in macro F1 between two runs that matters."""

    _reads_own_encoder: bool = PrivateAttr(False)

    @cached_property
    def pool(self) -> Items[Example]:
        """The rows that are fitted on."""
        return self.data.take(i for i, row in enumerate(self.data) if not row.holdout)

    @cached_property
    def held_out(self) -> Items[Example]:
        return self.data.take(i for i, row in enumerate(self.data) if row.holdout)

    @property
    def encoders(self) -> list[str]:
        named = self.embedding_model
        return [named] if isinstance(named, str) else list(dict.fromkeys(named))

    @property
    def confidences(self) -> list[float]:
        own = [] if self.guard_threshold is None else [self.guard_threshold]
        return sorted({*self.thresholds, *own})

    @property
    def source(self) -> Source:
        if self.layer is not None:
            return "language_model"
        if self.pool[0].embedding is not None:
            return "column"
        return "fine_tuned_encoder" if self._reads_own_encoder else "encoder"

    def _kept_from_training(self, context: LoadContext) -> tuple[str, ...]:
        """Only a fine-tune can have been trained on the rows."""
        reads_it = self.layer is not None or not (
            "embedding_model" in self.model_fields_set or self.data[0].embedding is not None
        )
        return ("data",) if reads_it and context.has_fine_tune else ()

    @property
    def needs(self) -> Literal["nothing", "model"]:
        return "nothing" if self.source in ("column", "encoder") else "model"

    @property
    def to_read_the_model(self) -> str:
        return (
            'To fit the head on a language model, set "layer", such as -1; on a sentence encoder, '
            'give neither "embedding_model" nor an "embedding" column'
        )

    @property
    def normalizes(self) -> bool:
        return self.normalize and (self.source != "column" or "normalize" in self.model_fields_set)

    @field_validator("c_values", "thresholds")
    @classmethod
    def _ascending(cls, values: list[float]) -> list[float]:
        return sorted(set(values))

    @field_validator("embedding_model")
    @classmethod
    def _one_is_no_list(cls, named: str | list[str]) -> str | list[str]:
        return named[0] if isinstance(named, list) and len(named) == 1 else named

    @field_validator("input_template")
    @classmethod
    def _holds_the_text(cls, template: str) -> str:
        if "{text}" not in template:
            raise ValueError(f"{quoted(template)} has no {{text}}. Put it where the text goes.")
        return template

    @model_validator(mode="after")
    def _fits_the_data(self, info: ValidationInfo) -> Self:
        if not self.pool:
            raise ValueError('every row is held out. Set "holdout" to false on those to fit on.')
        self._check_fields()
        models = LoadContext.of(info).models
        if self.source == "encoder" and "embedding_model" not in self.model_fields_set:
            self._reads_own_encoder = task_of(models) == "embedding"
        if self.assert_beats_base and not (
            models and models.ft and self.source not in ("column", "encoder")
        ):
            raise ValueError(
                '"assert_beats_base" needs a fine-tune\'s features. Name a fine-tuned sentence '
                'encoder under "models", or a language model and a "layer".'
            )
        if self.evaluate_holdout and not self.held_out:
            raise ValueError(
                '"evaluate_holdout" is set, but no row has "holdout: true". Mark some.'
            )
        if self.layer is None:
            rows.check_embeddings(self.data if self.evaluate_holdout else self.pool)
        rows.check_all_or_none(self.pool, "fold")
        rows.check_baseline(self.pool)
        for name, selection in (self.subsets or {}).items():
            check_selection(f"the subset {quoted(name)}", selection, self.pool)
        doubts = [*self._unused(), *rows.doubts(self.pool)]
        if self.needs == "nothing" and models and models.ft:
            doubts.append(f"it does not read {models.ft}. {self.to_read_the_model}")
        if self.evaluate_holdout:
            doubts += rows.holdout_doubts(self.held_out, self.pool)
        for doubt in doubts:
            LoadContext.of(info).note(f"{quoted(self.name)}: {doubt}.")
        return self

    def _check_fields(self) -> None:
        classes = {row.label for row in self.pool}
        if self.guard_class is not None and self.guard_class not in classes:
            raise ValueError(
                f'"guard_class" is {quoted(self.guard_class)}, which no row to fit on has as its '
                f"label. {did_you_mean(self.guard_class, classes, 'Labels')}"
            )
        for field in ("assert_guard_false_rate_lte", "guard_threshold"):
            if getattr(self, field) is not None and self.guard_class is None:
                raise ValueError(f'"{field}" needs a "guard_class". Name one.')
        if self.source == "column" and len(self.encoders) > 1:
            raise ValueError(
                'the rows have their own "embedding", so no encoders would be compared. Remove '
                'that column, or "embedding_model".'
            )
        if self.layer is None and self._changed("pooling"):
            raise ValueError('"pooling" is for the hidden states of a "layer". Add it.')
        if self.layer is not None and self._changed("embedding_model"):
            raise ValueError('"layer" and "embedding_model" both name the features. Keep one.')

    def _changed(self, field: str) -> bool:
        return bool(getattr(self, field) != type(self).model_fields[field].default)

    def _unused(self) -> list[str]:
        first = self.pool[0]
        overruled = {"embedding_model": "embedding", "input_template": "embedding", "folds": "fold"}
        given = {"embedding": self.source == "column", "fold": first.fold is not None}
        found = [
            f'"{field}" is not used, since the rows have their own "{column}"'
            for field, column in overruled.items()
            if given[column] and field in self.model_fields_set
        ]
        if self.layer is not None and first.embedding is not None:
            found.append('the rows\' "embedding" is not used, since "layer" is set')
        return found
