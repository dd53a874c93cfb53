"""Sentence embeddings, computed once for each text and encoder, and cached by content."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sway.cache import Cache, key_of
from sway.errors import InputError, plural
from sway.events import Events
from sway.models.devices import choose_device, device_type, quiet
from sway.models.environment import library_versions
from sway.models.hub import hub_errors
from sway.models.identity import content_hash, hub_commit
from sway.models.stamps import Stamp, confirm

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_CHUNK = 256
_BATCH = 32
"""sentence-transformers' own default, which suits a CPU, and long texts anywhere."""
_GPU_BATCH_CHARACTERS = 2**16
"""About 16,000 tokens. Fewer would leave a GPU waiting for the host."""

Vector = NDArray[np.float32]


class SentenceEncoder:
    """One sentence encoder, loaded only if a text is not in the cache."""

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
        self._device, self._trusted = device, trust_remote_code
        self._cache = cache
        self._events = events
        found = (name, None) if Path(name).exists() else _on_hub(name, revision)
        self._name: str = found[0]
        self._commit: str | None = found[1]
        self.stamps = [] if self._commit else [Stamp.of(Path(name))]
        self.identity = self._commit or content_hash(Path(name), cache)
        """Its Hub commit, or a hash of its folder."""
        self._key = key_of(self.identity, device_type(device, cache), library_versions())
        self._model: Any = None
        self._entries: dict[str, bytes] = {}
        """A text's vector, and then a byte that says whether the encoder cut the text short."""

    def embed(self, texts: Sequence[str]) -> Vector:
        for text in set(texts) - self._entries.keys():
            if stored := self._cache.get("embeddings", key_of(self._key, text)):
                self._entries[text] = stored
        missing = sorted(set(texts) - self._entries.keys(), key=lambda text: (len(text), text))
        if missing:
            self._compute(missing)
        if cut := sum(self._entries[text][-1] for text in texts):
            self._events.note(
                f"{self._name} read only the start of {plural(cut, 'long text')}, of "
                f'{len(texts):,}. Shorten them, or set an "embedding_model" that reads more.'
            )
        return np.stack([np.frombuffer(self._entries[text][:-1], "<f4") for text in texts])

    def _is_cut(self, text: str) -> bool:
        limit = self._model.max_seq_length or math.inf
        could_be = 2 * len(text.encode()) > limit  # spares short texts a second tokenising
        return bool(could_be and len(self._model.tokenizer(text, verbose=False).input_ids) > limit)

    def _batch_size(self, texts: list[str]) -> int:
        if self._model.device.type == "cpu":
            return _BATCH
        return max(_BATCH, _GPU_BATCH_CHARACTERS // max(1, *map(len, texts)))

    def _compute(self, texts: list[str]) -> None:
        if self._model is None:
            with self._events.task("loading the sentence encoder"), quiet():
                from sentence_transformers import SentenceTransformer

                device = choose_device(self._device)
                with hub_errors(self._name, "sentence encoder"):
                    self._model = SentenceTransformer(
                        self._name,
                        revision=self._commit,
                        device=device,
                        trust_remote_code=self._trusted,
                    )
        starts = range(0, len(texts), _CHUNK)
        with self._events.task(f"embedding {len(texts):,} texts", len(starts)) as advance:
            for start in starts:
                chunk = texts[start : start + _CHUNK]
                size = self._batch_size(chunk)
                found = self._model.encode(chunk, batch_size=size, show_progress_bar=False)
                vectors = found.astype("<f4")
                confirm(self.stamps)
                for text, vector in zip(chunk, vectors, strict=True):
                    self._entries[text] = vector.tobytes() + bytes([self._is_cut(text)])
                    self._cache.put("embeddings", key_of(self._key, text), self._entries[text])
                advance()


def _on_hub(name: str, revision: str | None) -> tuple[str, str]:
    """The encoder's full name and commit. A bare name may be one of sentence-transformers' own."""
    try:
        return name, hub_commit(name, revision, "sentence encoder")
    except InputError as error:
        if "/" in name:
            raise
        try:
            return _on_hub(f"sentence-transformers/{name}", revision)
        except InputError:
            raise error from None
