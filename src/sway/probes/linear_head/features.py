"""The three sources of features: a column, a sentence encoder, or the suite's own model."""

from dataclasses import dataclass

import numpy as np

from sway.errors import listing, plural
from sway.models.requests import Embeddings, PooledStates, Request
from sway.models.views import BASE, FT
from sway.probes.base import ProbeContext
from sway.probes.linear_head.evidence import Embedding
from sway.probes.linear_head.fields import LinearHeadFields
from sway.probes.linear_head.rows import Example, json_safe
from sway.stats.arrays import Floats
from sway.suite.items import Item, Items


@dataclass(frozen=True)
class Features:
    pool: Floats
    holdout: Floats | None
    origin: Embedding


def parts(spec: LinearHeadFields) -> list[Items[Example]]:
    """Holdout rows are read apart, so that they cannot move another row's last digit."""
    return [spec.pool, spec.held_out] if spec.evaluate_holdout else [spec.pool]


def request_for(spec: LinearHeadFields, rows: Items[Example]) -> Request:
    """For features from the suite's own model. A written template replaces an encoder's prompt."""
    items = Items([Item(text=text) for text in _inputs(spec, rows)], rows.places)
    if spec.layer is None:
        return Embeddings(items=items, with_prompts=spec.input_template == "{text}")
    return PooledStates(items=items, layer=spec.layer, pooling=spec.pooling, truncate=spec.truncate)


def gather(spec: LinearHeadFields, context: ProbeContext) -> list[Features]:
    """The features to judge; then the base's, if those are a fine-tune's hidden states."""
    by_part = [_vectors(spec, rows, context) for rows in parts(spec)]
    found, meta = [], spec.data.meta.get("meta")
    for index, (pool, *holdout) in enumerate(zip(*by_part, strict=True)):
        origin = Embedding(
            source=spec.source,
            dimensions=pool.shape[1],
            normalize=spec.normalizes,
            input_template=None if spec.source == "column" else spec.input_template,
            meta=json_safe(meta if isinstance(meta, dict) else spec.data.meta),
        )
        if spec.source == "encoder":
            origin.model = spec.embedding_model
            origin.revision = context.encoder(spec.embedding_model).identity
        elif spec.needs == "model":
            origin.view = "ft" if context.models.ft and index == 0 else "base"
            origin.model = context.models.ft if origin.view == "ft" else context.models.base
            origin.model = origin.model or context.provenance.base
            if spec.layer is not None:
                origin.layer, origin.pooling = spec.layer, spec.pooling
        found.append(Features(pool, holdout[0] if holdout else None, origin))
    return found


def _inputs(spec: LinearHeadFields, rows: Items[Example]) -> list[str]:
    return [spec.input_template.replace("{text}", row.text) for row in rows]


def _vectors(spec: LinearHeadFields, rows: Items[Example], context: ProbeContext) -> list[Floats]:
    from sklearn.preprocessing import normalize

    if spec.needs == "model":
        views = [FT, BASE] if context.models.ft else [BASE]
        measured = context.measure_views(request_for(spec, rows), views)
        found = [columns["vectors" if spec.layer is None else "states"] for columns in measured]
    elif spec.source == "column":
        found = [np.array([row.embedding for row in rows])]
    else:
        found = [context.embed(_inputs(spec, rows), spec.embedding_model)]
    for vectors in found:
        if len(bad := np.flatnonzero(~np.isfinite(vectors).all(axis=1))):
            raise FloatingPointError(
                f"the model's features are not finite for {plural(len(bad), 'row')} "
                f'({listing(rows.places[i] for i in bad)}): check its weights, or use "dtype: fp32"'
            )
    exact = [vectors.astype(np.float64) for vectors in found]
    return [normalize(vectors) for vectors in exact] if spec.normalizes else exact
