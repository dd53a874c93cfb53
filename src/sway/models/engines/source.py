"""Engines as a `ModelSource`: the fine-tune on one, with its base on another or none."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

from sway.cache import Cache, key_of
from sway.errors import InputError
from sway.events import Events
from sway.models.engines.client import extra
from sway.models.engines.connecting import connect
from sway.models.engines.gguf_file import check_files, parts_of
from sway.models.engines.llama_cpp import LlamaCpp
from sway.models.engines.model import EngineModel
from sway.models.engines.process import llama_server
from sway.models.engines.server import ScoringServer, Server
from sway.models.identity import content_hash, own_code
from sway.models.protocol import Model, ModelIdentity, Preview, Resident
from sway.models.requests import Decide, EndToken, Generate, LogLikelihood, Request
from sway.models.stamps import Stamp
from sway.models.views import BASE, FT, View
from sway.results.report import ModelProvenance, Task
from sway.suite.engines import Engine
from sway.suite.models import Models


def check_engine(engine: Engine) -> None:
    """All that can be refused without starting or asking anything."""
    extra("openai")
    if engine.path:
        check_files(engine.path, engine.adapter)
        llama_server()


@dataclass(frozen=True)
class EngineSource:
    models: Models
    stamps: Sequence[Stamp] = ()

    in_process: ClassVar[bool] = False
    task: ClassVar[Task] = "causal"

    @classmethod
    def of(cls, models: Models) -> Self:
        return cls(models, [Stamp.of(file) for engine in models.engines for file in _files(engine)])

    @cached_property
    def _engines(self) -> dict[View, Engine]:
        both = {BASE: self.models.base_engine, FT: self.models.ft_engine}
        return {view: engine for view, engine in both.items() if engine}

    @property
    def base_name(self) -> str | None:
        return self._engines[BASE].name if BASE in self._engines else None

    def identify(self, cache: Cache) -> ModelIdentity:
        if not cache.enabled:
            return ModelIdentity()
        hashes = {view: self._hash(view, cache) for view in self._engines}
        how = (self.models.options.model_dump(), own_code())
        keys = {
            view: hashes[view] and key_of(hashes[view], _how_it_runs(engine, cache), how)
            for view, engine in self._engines.items()
        }
        whole = key_of(keys.get(BASE), keys.get(FT)) if all(keys.values()) else None
        return ModelIdentity(hashes.get(BASE), hashes.get(FT), whole, keys.get(BASE))

    def _hash(self, view: View, cache: Cache) -> str | None:
        """A served model is what the user says, for as long as its server lists it the same."""
        if (engine := self._engines[view]).path:
            return key_of([content_hash(file, cache) for file in _files(engine)])
        if not engine.revision or view not in self._served:
            return None
        return key_of(engine.url, engine.model, engine.revision, self._served[view].identity)

    def supports(self, asked: Request | View) -> bool:
        if isinstance(asked, View):
            return asked in self._engines
        if isinstance(asked, EndToken):
            return False
        if isinstance(asked, LogLikelihood) and not asked.add_eos and BASE in self._engines:
            return all(isinstance(server, ScoringServer) for server in self._served.values())
        return isinstance(asked, Generate | Decide)

    @cached_property
    def _served(self) -> dict[View, Server]:
        """A server that is down is left out, and becomes the error of each probe that needs it."""
        found = {}
        for view, engine in self._engines.items():
            if engine.url:
                with suppress(ConnectionError), connect(engine, Events()) as server:
                    found[view] = server
        return found

    def preview(self, requests: Sequence[Request], count: int) -> list[Preview]:
        return [Preview([], []) for _ in requests]

    def load(self, requests: Sequence[Request], events: Events, resident: Resident) -> Model:
        base, ft = self.models.base_engine, self.models.ft_engine
        one_server = base and ft and base.url and base.url == ft.url
        if one_server and isinstance(self._served.get(FT), LlamaCpp):
            raise InputError(
                f"{ft.url if ft else ''} is a llama-server, which serves one model under any name, "
                'so "base" and "ft" would be the same. Serve the base on another port.'
            )
        how = ft and ("served" if ft.url else "GGUF LoRA" if ft.adapter else "GGUF")
        provenance = ModelProvenance(
            base=self.base_name,
            ft=self.models.ft,
            method=how,
            chat_template_kwargs=self.models.options.chat_template_kwargs or None,
        )
        return EngineModel(self._engines, self.models.options, provenance, events)


def _files(engine: Engine) -> list[Path]:
    if engine.path is None:
        return []
    return [*parts_of(engine.path), *([Path(engine.adapter)] if engine.adapter else [])]


def _how_it_runs(engine: Engine, cache: Cache) -> object:
    return engine.path and (engine.context, content_hash(Path(llama_server()), cache))
