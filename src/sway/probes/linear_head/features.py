"""The three sources of features: a column, a sentence encoder, or the suite's own model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sway.errors import listing, plural
from sway.models.requests import Columns, Embeddings, PooledStates, Pooling, Request
from sway.models.views import BASE, FT
from sway.probes.base import ProbeContext
from sway.probes.linear_head.evidence import Embedding
from sway.probes.linear_head.fields import LinearHeadFields
from sway.probes.linear_head.rows import Example, json_safe
from sway.probes.linear_head.saved import Loading
from sway.stats.arrays import Floats
from sway.suite.items import Item, Items


@dataclass(frozen=True)
class Features:
    pool: Floats
    holdout: Floats | None
    origin: Embedding
    loading: Loading | None = None


def parts(spec: LinearHeadFields) -> list[Items[Example]]:
    """Holdout rows are read apart, so that they cannot move another row's last digit."""
    return [spec.pool, spec.held_out] if spec.evaluate_holdout else [spec.pool]


def request_for(
    rows: Items[Any], template: str, layer: int | None, pooling: Pooling, truncate: bool
) -> Request:
    """For features from a suite's own model. A written template replaces an encoder's prompt."""
    items = Items([Item(text=text) for text in inputs(rows, template)], rows.places)
    if layer is None:
        return Embeddings(items=items, with_prompts=template == "{text}")
    return PooledStates(items=items, layer=layer, pooling=pooling, truncate=truncate)


def requests(spec: LinearHeadFields) -> list[Request]:
    how = spec.input_template, spec.layer, spec.pooling, spec.truncate
    return [request_for(rows, *how) for rows in parts(spec)]


def inputs(rows: Items[Any], template: str) -> list[str]:
    return [template.replace("{text}", row.text) for row in rows]


def vectors_in(columns: Columns) -> NDArray[Any]:
    return columns["vectors" if "vectors" in columns else "states"]


def as_features(vectors: NDArray[Any], rows: Items[Any], *, normalize: bool) -> Floats:
    from sklearn import preprocessing

    if len(bad := np.flatnonzero(~np.isfinite(vectors).all(axis=1))):
        raise FloatingPointError(
            f"the model's features are not finite for {plural(len(bad), 'row')} "
            f'({listing(rows.places[i] for i in bad)}): check its weights, or use "dtype: fp32"'
        )
    exact: Floats = vectors.astype(np.float64)
    return preprocessing.normalize(exact) if normalize else exact


def gather(spec: LinearHeadFields, context: ProbeContext) -> list[Features]:
    """The features to judge; then the base's beside a fine-tune's, or each other encoder's."""
    by_part = [_vectors(spec, part, context) for part in range(len(parts(spec)))]
    found, meta = [], spec.data.meta.get("meta")
    for index, (pool, *holdout) in enumerate(zip(*by_part, strict=True)):
        loading = None
        origin = Embedding(
            source=spec.source,
            dimensions=pool.shape[1],
            normalize=spec.normalizes,
            input_template=None if spec.source == "column" else spec.input_template,
            meta=json_safe(meta if isinstance(meta, dict) else spec.data.meta),
        )
        if spec.source == "encoder":
            origin.model = spec.encoders[index]
            origin.revision = context.encoder(origin.model).identity
        elif spec.needs == "model":
            origin.view = "ft" if context.models.ft and index == 0 else "base"
            origin.model = context.models.ft if origin.view == "ft" else context.models.base
            origin.model = origin.model or context.provenance.base
            loading = Loading.of(context.models, context.provenance, truncate=spec.truncate)
            if spec.layer is not None:
                origin.layer, origin.pooling = spec.layer, spec.pooling
        found.append(Features(pool, holdout[0] if holdout else None, origin, loading))
    return found


def _vectors(spec: LinearHeadFields, part: int, context: ProbeContext) -> list[Floats]:
    rows = parts(spec)[part]
    if spec.needs == "model":
        views = [FT, BASE] if context.models.ft else [BASE]
        found = [*map(vectors_in, context.measure_views(requests(spec)[part], views))]
    elif spec.source == "column":
        found = [np.array([row.embedding for row in rows])]
    else:
        found = [context.embed(inputs(rows, spec.input_template), name) for name in spec.encoders]
    return [as_features(vectors, rows, normalize=spec.normalizes) for vectors in found]
