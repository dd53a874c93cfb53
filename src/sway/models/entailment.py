"""Whether one text follows from another, by an entailment (NLI) model, and cached by content."""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sway.cache import Cache, key_of
from sway.errors import InputError, listing, plural
from sway.events import Events
from sway.models.devices import choose_device, device_type, quiet
from sway.models.environment import library_versions
from sway.models.hub import hub_errors
from sway.models.identity import content_hash, hub_commit
from sway.models.memory import is_out_of_memory
from sway.models.stamps import Stamp, confirm

DEFAULT_ENTAILMENT_MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
_WHAT = "entailment model"
_CHUNK = 256
"""Pairs between two writes to the cache."""
_CPU_BATCH_TOKENS = 512
"""Larger batches fall out of a processor's cache, and are slower."""
_GPU_BATCH_TOKENS = 16384
_MOST_TOKENS = 512
"""Entailment models are trained on short texts, whatever length their positions allow."""
_ENTRY = struct.Struct("<3f")


class Pair(NamedTuple):
    premise: str
    hypothesis: str


class Relation(NamedTuple):
    """The probabilities that a premise implies a hypothesis, leaves it open, and rules it out."""

    entailment: float
    neutral: float
    contradiction: float


class EntailmentModel:
    """One entailment model, loaded only if a pair is not in the cache."""

    def __init__(
        self,
        name: str,
        device: str,
        cache: Cache,
        events: Events,
        *,
        trust_remote_code: bool = False,
        revision: str | None = None,
    ) -> None:
        self._name, self._device, self._trusted = name, device, trust_remote_code
        self._cache = cache
        self._events = events
        self._commit = None if Path(name).exists() else hub_commit(name, revision, _WHAT)
        self.stamps = [] if self._commit else [Stamp.of(Path(name))]
        self.identity = self._commit or content_hash(Path(name), cache)
        """Its Hub commit, or a hash of its folder."""
        self._key = key_of(self.identity, device_type(device, cache), library_versions())
        self._network: Any = None
        self._known: dict[Pair, Relation] = {}

    def relate(self, pairs: Sequence[Pair]) -> list[Relation]:
        """Nothing is cut off: texts that are too long for the model are read in windows."""
        for pair in set(pairs) - self._known.keys():
            if stored := self._cache.get("entailments", key_of(self._key, *pair)):
                self._known[pair] = Relation(*_ENTRY.unpack(stored))
        missing = sorted(set(pairs) - self._known.keys(), key=lambda p: (len("".join(p)), p))
        if missing:
            self._compute(missing)
        return [self._known[pair] for pair in pairs]

    def _load(self) -> None:
        with self._events.task(f"loading the {_WHAT}"), quiet():
            import torch
            from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

            device = choose_device(self._device)
            source = {"revision": self._commit, "trust_remote_code": self._trusted}
            with hub_errors(self._name, _WHAT):
                config = AutoConfig.from_pretrained(self._name, **source)
                self._columns = _label_columns(self._name, config.id2label)
                self._tokenizer = AutoTokenizer.from_pretrained(self._name, **source)
                network, loading = AutoModelForSequenceClassification.from_pretrained(
                    self._name, dtype=torch.float32, output_loading_info=True, **source
                )
            if absent := sorted(loading["missing_keys"]):
                raise InputError(
                    f"{self._name}: its weights lack {listing(absent)}, so its verdicts would be "
                    f"random. Use a trained {_WHAT}, such as {DEFAULT_ENTAILMENT_MODEL}."
                )
            positions = getattr(config, "max_position_embeddings", _MOST_TOKENS)
            limit = min(_MOST_TOKENS, positions, self._tokenizer.model_max_length)
            self._room: int = limit - self._tokenizer.num_special_tokens_to_add(pair=True)
            self._batch_tokens = _CPU_BATCH_TOKENS if device == "cpu" else _GPU_BATCH_TOKENS
            self._network = network.to(device).eval()

    def _compute(self, pairs: list[Pair]) -> None:
        if self._network is None:
            self._load()
        with self._events.task(
            f"comparing {plural(len(pairs), 'pair')} of texts", len(pairs)
        ) as advance:
            for start in range(0, len(pairs), _CHUNK):
                chunk = pairs[start : start + _CHUNK]
                grids = [self._fitted(pair) for pair in chunk]
                found = self._classify({pair for grid in grids for row in grid for pair in row})
                confirm(self.stamps)
                for pair, grid in zip(chunk, grids, strict=True):
                    parts = [_over_windows([found[window] for window in row]) for row in grid]
                    self._known[pair] = _over_parts(parts)
                    entry = _ENTRY.pack(*self._known[pair])
                    self._cache.put("entailments", key_of(self._key, *pair), entry)
                advance(len(chunk))

    def _fitted(self, pair: Pair) -> list[list[Pair]]:
        """A row for each part of the hypothesis, with a pair for each window of the premise."""
        pair = Pair(*map(self._as_text, pair))
        premise, hypothesis = map(self._token_spans, pair)
        if len(premise) + len(hypothesis) <= self._room:
            return [[pair]]
        room = self._room - self._room // 16  # a text cut inside a word may take more tokens
        part = min(len(hypothesis), room // 2) or 1
        window = room - part
        return [
            [Pair(seen, claim) for seen in _windows(pair.premise, premise, window, window // 4)]
            for claim in _windows(pair.hypothesis, hypothesis, part, 0)
        ]

    def _as_text(self, text: str) -> str:
        """A "[SEP]" in an answer must not end the premise."""
        for token in self._tokenizer.all_special_tokens:
            text = text.replace(token, f"{token[0]} {token[1:]}")
        return text

    def _token_spans(self, text: str) -> list[tuple[int, int]]:
        encoded = self._tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        return list(encoded["offset_mapping"])

    def _classify(self, pairs: set[Pair]) -> dict[Pair, Relation]:
        import torch

        from sway.models.hf.deberta import distances_up_to
        from sway.models.hf.products import through_onednn

        encoded = {pair: self._tokenizer([pair], verbose=False) for pair in pairs}
        rows = {pair: {name: row[0] for name, row in e.items()} for pair, e in encoded.items()}
        waiting = sorted(rows, key=lambda pair: (-len(rows[pair]["input_ids"]), pair))
        found = {}
        with torch.inference_mode(), through_onednn(self._network), quiet():
            while waiting:
                longest = len(rows[waiting[0]]["input_ids"])
                batch = waiting[: max(1, self._batch_tokens // longest)]
                inputs = self._tokenizer.pad([rows[pair] for pair in batch], return_tensors="pt")
                try:
                    with distances_up_to(self._network, longest):
                        logits = self._network(**inputs.to(self._network.device)).logits
                except (RuntimeError, MemoryError) as error:
                    if len(batch) == 1 or not is_out_of_memory(error):
                        raise
                    self._batch_tokens = len(batch) * longest // 2
                    continue
                chances = logits.softmax(-1).cpu()[:, self._columns].tolist()
                for pair, row in zip(batch, chances, strict=True):
                    found[pair] = Relation(*row)
                del waiting[: len(batch)]
        return found


def _label_columns(name: str, labels: dict[int, str]) -> list[int]:
    """Where the model puts each of `Relation`'s fields. Models differ in that."""
    columns = {label.lower(): column for column, label in labels.items()}
    if columns.keys() != set(Relation._fields):
        raise InputError(
            f"{name}: its labels are {listing(list(labels.values()))}, but an {_WHAT} needs "
            'entailment, neutral and contradiction. Correct "id2label" in its config.json, or '
            f"use a model such as {DEFAULT_ENTAILMENT_MODEL}."
        )
    return [columns[field] for field in Relation._fields]


def _windows(text: str, spans: list[tuple[int, int]], size: int, overlap: int) -> Iterator[str]:
    """Stretches of at most `size` tokens that cover the text."""
    if len(spans) <= size:
        yield text
        return
    for start in range(0, len(spans) - overlap, size - overlap):
        inside = spans[start : start + size]
        yield text[inside[0][0] : inside[-1][1]]


def _over_windows(relations: list[Relation]) -> Relation:
    """One window that implies it is enough. Failing that, the least neutral one speaks."""
    best = max(relations, key=lambda relation: relation.entailment)
    return best if best.entailment == max(best) else min(relations, key=lambda r: r.neutral)


def _over_parts(relations: list[Relation]) -> Relation:
    """One false part makes a hypothesis false. Failing that, the least implied one speaks."""
    worst = max(relations, key=lambda relation: relation.contradiction)
    if worst.contradiction == max(worst):
        return worst
    return min(relations, key=lambda relation: relation.entailment)
