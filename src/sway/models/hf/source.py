"""A transformers model's files as a `ModelSource`. Only asking it for work imports torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from sway.cache import Cache, key_of
from sway.events import Events
from sway.models.devices import device_type
from sway.models.environment import library_versions
from sway.models.hf.adapter.files import ADAPTER_FILES
from sway.models.hf.detection import detect_task
from sway.models.hf.files import CHECKPOINT_FILES, Checkpoint, ModelFiles
from sway.models.identity import content_hash, own_code
from sway.models.protocol import Model, ModelIdentity, Preview, Resident
from sway.models.requests import Request
from sway.models.stamps import Stamp
from sway.models.views import View
from sway.results.report import Task
from sway.suite.models import LoadOptions


@dataclass(frozen=True)
class HFSource:
    files: ModelFiles
    options: LoadOptions

    in_process: ClassVar[bool] = True

    @property
    def base_name(self) -> str:
        return self.files.base.name

    @property
    def stamps(self) -> Sequence[Stamp]:
        return self.files.stamps

    @cached_property
    def task(self) -> Task:
        return detect_task(self.files)

    def identify(self, cache: Cache) -> ModelIdentity:
        def of(checkpoint: Checkpoint) -> str:
            folder = Path(checkpoint.name)
            return checkpoint.commit or content_hash(folder, cache, CHECKPOINT_FILES)

        files, adapter = self.files, self.files.adapter
        if not cache.enabled:
            return ModelIdentity(files.base.commit, adapter.digest if adapter else None)
        base, ft, tokenizer = of(files.base), of(files.tuned) if files.tuned else None, None
        beside = [pattern for pattern in ADAPTER_FILES if pattern != "adapter*"]
        if tuned := files.tuned:
            tokenizer = tuned.commit or content_hash(Path(tuned.name), cache, beside)
        if adapter:
            ft, tokenizer = adapter.digest, content_hash(adapter.folder, cache, beside)
        how = self.options.model_dump() | {"device": device_type(self.options.device, cache)}
        key = key_of(base, ft, tokenizer, how, library_versions(), own_code())
        return ModelIdentity(
            base, ft, key, key_of(base, tokenizer, how, library_versions(), own_code())
        )

    def supports(self, asked: Request | View) -> bool:
        if isinstance(asked, View):
            config = self.files.adapter.config if self.files.adapter else {}
            if asked.without:
                return all(map(config.get, asked.without)) and not config.get("use_dora")
            return asked.gaussian is None or config.get("peft_type") == "LORA"
        from sway.models.hf.tasks import model_type_for

        return model_type_for(self.files).supports(asked)

    def preview(self, requests: Sequence[Request], count: int) -> list[Preview]:
        from sway.models.hf.preview import preview

        return preview(self.files, self.options, requests, count)

    def load(self, requests: Sequence[Request], events: Events, resident: Resident) -> Model:
        from sway.models.hf.loading import load

        return load(self.files, self.options, requests, events, resident)
