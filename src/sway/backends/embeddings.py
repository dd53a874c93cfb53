"""Sentence embeddings, computed once for each text and encoder."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sway.backends.devices import choose_device, quiet
from sway.backends.hub import hub_errors
from sway.events import Events

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_CHUNK = 256


class Embedder:
    def __init__(self, device: str, events: Events) -> None:
        self._device = device
        self._events = events
        self._encoders: dict[str, Any] = {}
        self._vectors: dict[tuple[str, str], NDArray[np.float32]] = {}

    def embed(self, texts: Sequence[str], model: str) -> NDArray[np.float32]:
        missing = sorted(
            {t for t in texts if (model, t) not in self._vectors}, key=lambda t: (len(t), t)
        )
        if missing:
            encoder = self._encoder(model)
            starts = range(0, len(missing), _CHUNK)
            with self._events.task("embedding", len(starts)) as advance:
                for start in starts:
                    chunk = missing[start : start + _CHUNK]
                    vectors = encoder.encode(chunk, show_progress_bar=False).astype(np.float32)
                    self._vectors |= {(model, t): v for t, v in zip(chunk, vectors, strict=True)}
                    advance()
        return np.stack([self._vectors[model, text] for text in texts])

    def _encoder(self, model: str) -> Any:
        if model not in self._encoders:
            with self._events.task("loading the sentence encoder"), quiet():
                from sentence_transformers import SentenceTransformer

                device = choose_device(self._device)
                with hub_errors(model, "sentence encoder"):
                    self._encoders[model] = SentenceTransformer(model, device=device)
        return self._encoders[model]
