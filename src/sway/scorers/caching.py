"""Scores in the cache, under the sample's content and the scorer's own code."""

import json
from collections.abc import Sequence
from dataclasses import astuple
from functools import cache as once

from pydantic_core import to_jsonable_python

from sway.cache import Cache, key_of
from sway.errors import InputError, plural
from sway.events import Events
from sway.models.identity import code_of, content_hash
from sway.scorers.base import Sample, Score, Scorer


def scores_of(
    scorer: Scorer, samples: Sequence[Sample], cache: Cache, events: Events
) -> list[Score]:
    """Comparing texts again is quicker than looking them up."""
    if scorer.cost == "text":
        return _checked(scorer, samples)
    if not scorer.is_repeatable():
        cache = Cache(None, events)
    options = scorer.options.model_dump(mode="json")
    own = key_of(code_of(type(scorer)), options, scorer.identity())
    file_hash = once(lambda path: content_hash(path, cache))
    keys = [key_of(own, _content(one), [*map(file_hash, scorer.files(one))]) for one in samples]
    by_key = dict(zip(keys, samples, strict=True))
    saved = {key: cache.get("scores", key) for key in by_key}
    found = {key: Score(*json.loads(content)) for key, content in saved.items() if content}
    missing = [key for key in by_key if key not in found]
    if missing:
        with events.task(f"scoring {plural(len(missing), 'answer')}", len(missing)) as advance:
            for start in range(0, len(missing), scorer.batch_size):
                batch = missing[start : start + scorer.batch_size]
                scores = _checked(scorer, [by_key[key] for key in batch])
                for key, score in zip(batch, scores, strict=True):
                    found[key] = score
                    cache.put("scores", key, json.dumps(astuple(score), default=float).encode())
                advance(len(batch))
    return [found[key] for key in keys]


def _content(sample: Sample) -> object:
    return to_jsonable_python([sample.conversation, sample.target, sample.columns, sample.answer])


def _checked(scorer: Scorer, samples: Sequence[Sample]) -> list[Score]:
    scores, name = list(scorer.score_batch(samples)) if samples else [], type(scorer).__name__
    if len(scores) != len(samples):
        raise InputError(
            f"the scorer {name} gave {plural(len(scores), 'score')} for "
            f"{plural(len(samples), 'sample')}. Make it return one for each."
        )
    if any(score.value is not None and not 0 <= score.value <= 1 for score in scores):
        raise FloatingPointError(f"the scorer {name} gave a score outside 0 to 1")
    return scores
