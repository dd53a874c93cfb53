"""A saved head, applied to new rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from sway.errors import InputError, listing, plural
from sway.models.locating import alone
from sway.models.views import BASE, FT
from sway.probes.base import ProbeContext
from sway.probes.linear_head import features
from sway.probes.linear_head.fitting import Head
from sway.probes.linear_head.rows import Example, Vector
from sway.probes.linear_head.saved import Loading, SavedHead, weights_hash
from sway.stats.arrays import Floats
from sway.suite.items import Items
from sway.suite.items.rows import Label, Row, Text
from sway.suite.models import LoadOptions, Models


class Query(Row):
    """A row to be classified."""

    from_string: ClassVar[str | None] = "text"
    aliases: ClassVar[dict[str, str]] = Example.aliases

    text: Text | None = None
    embedding: Vector | None = None
    label: Label | None = None
    """Only passed on."""

    @model_validator(mode="after")
    def _has_an_input(self) -> Self:
        if self.text is None and self.embedding is None:
            raise ValueError('it has no "text" or "embedding". Fill it in or remove it.')
        return self


def predictions(
    head: SavedHead, rows: Items[Query], context: ProbeContext, model: str | None
) -> Iterator[dict[str, Any]]:
    """`model` says where the head's encoder or fine-tune now lies."""
    vectors = _vectors(head, rows, context, model)
    if vectors.shape[1] != head.weight.shape[1]:
        raise InputError(
            f"the head reads {head.weight.shape[1]:,} numbers, and these embeddings have "
            f"{vectors.shape[1]:,}. Use the encoder that it was fitted on."
        )
    given = features.as_features(vectors, rows, normalize=head.embedding.normalize)
    count = len(head.classes)
    probabilities = Head(np.arange(count), head.weight, head.bias).probabilities(given, count)
    chosen = _guarded(head, probabilities).argmax(1)
    for name, row, best, chances in zip(rows.ids, rows, chosen, probabilities, strict=True):
        record = {"id": name, "text": row.text, **({"label": row.label} if row.label else {})}
        yield record | {
            "predicted": head.classes[best],
            "confidence": float(chances[best]),
            **({"demoted": bool(best != chances.argmax())} if head.guard_threshold else {}),
            "probabilities": dict(zip(head.classes, chances.tolist(), strict=True)),
        }


def _guarded(head: SavedHead, probabilities: Floats) -> Floats:
    """With the guard class out of the running wherever it is under its threshold."""
    is_guard = np.array([name == head.guard_class for name in head.classes])
    return np.where(is_guard & (probabilities < (head.guard_threshold or 0)), -1.0, probabilities)


def _vectors(
    head: SavedHead, rows: Items[Query], context: ProbeContext, model: str | None
) -> NDArray[Any]:
    origin, template = head.embedding, head.embedding.input_template or "{text}"
    if origin.source == "column" and model is None:
        fix = 'Give every row its "embedding", or name their encoder with --model'
        _require(rows, "embedding", f"The head was fitted on given embeddings. {fix}")
        if len({len(row.embedding or ()) for row in rows}) > 1:
            raise InputError("the embeddings differ in length. Embed every row with one encoder.")
        return np.array([row.embedding for row in rows])
    _require(rows, "text", "The head embeds each text itself. Give every row one")
    if any(row.embedding is not None for row in rows):
        context.events.note('the rows\' "embedding" is not used: each text is embedded again.')
    name = model or str(origin.model)
    if origin.source in ("column", "encoder"):
        encoder = context.encoder(name, origin.revision if name == origin.model else None)
        comparable = origin.revision and len(origin.revision) == len(encoder.identity)
        if comparable and origin.revision != encoder.identity:
            raise _changed(name, origin.model)
        return encoder.embed(features.inputs(rows, template))
    loading = head.loading or Loading()
    if loading.weights_hash and (found := weights_hash(name)) and found != loading.weights_hash:
        raise _changed(name, origin.model)
    how = template, origin.layer, origin.pooling or "mean", loading.truncate
    models = _models(name, loading, context.models.options, is_tuned=origin.view == "ft")
    with context.other(models) as loaded:
        request = features.request_for(rows, *how)
        return features.vectors_in(loaded.measure(request, FT if models.ft else BASE))


def _models(name: str, loading: Loading, here: LoadOptions, *, is_tuned: bool) -> Models:
    options = here.model_copy(update=loading.options)
    if not is_tuned:
        return Models(options, base=name, revision=loading.base_revision)
    if loading.is_adapter is None:  # a head from before this was saved
        return alone(name, None, options)
    base = Models(options, base=loading.base, revision=loading.base_revision)
    if loading.is_adapter:
        return replace(base, adapter=name)
    return replace(base, checkpoint=name, checkpoint_revision=loading.ft_revision)


def _require(rows: Items[Query], field: str, fix: str) -> None:
    places = zip(rows.places, rows, strict=True)
    if lacking := [place for place, row in places if getattr(row, field) is None]:
        raise InputError(
            f'"{field}" is missing from {plural(len(lacking), "row")} ({listing(lacking)}). {fix}.'
        )


def _changed(name: str, fitted_on: str | None) -> InputError:
    return InputError(
        f"{name}: its files are not those of {fitted_on} when the head was fitted. Name a copy of "
        "those with --model, or fit the head again."
    )
