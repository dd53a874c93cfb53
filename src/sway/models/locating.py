"""From a suite's `models` to a source. The one place that knows where a model can run."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sway.errors import InputError
from sway.events import Events
from sway.models.baseline import Baseline, Sources
from sway.models.engines.gguf_file import read_gguf
from sway.models.engines.source import EngineSource, check_engine
from sway.models.hf import files
from sway.models.hf.files import latest_checkpoint
from sway.models.hf.source import HFSource
from sway.models.hf.training_folder import CONFIG, checkpoints, is_whole_model
from sway.models.protocol import ModelSource
from sway.models.recorded import RecordedModel
from sway.models.views import BASE, FT
from sway.results.report import Task
from sway.suite.engines import Engine
from sway.suite.models import LoadOptions, Models


def check_local_files(models: Models) -> None:
    """As much of `locate` as needs no network."""
    for own in models.both:
        files.check_local_files(own)
        for engine in own.engines:
            check_engine(engine)


def locate(models: Models, events: Events) -> ModelSource:
    """Find the fine-tune and its own base, and refuse what is wrong with their files."""
    if models.recording:
        return RecordedModel(models.recording)
    for engine in models.engines:
        check_engine(engine)
    if models.engines:
        return EngineSource.of(models)
    return HFSource(files.locate(models, events), models.options)


def locate_pair(models: Models, events: Events) -> Sources:
    """The same, with the baseline if that is another model."""
    own, other = locate(models, events), models.baseline
    if other is None:
        return Sources(own)
    return Sources(own, Baseline(str(other.name), locate(other, events), FT if other.ft else BASE))


def task_of(models: Models | None) -> Task | None:
    """None if that cannot be told. What is wrong is then said when the models are run."""
    if models is None or not models.any:
        return None
    with suppress(InputError):
        folder = Path(models.adapter or models.checkpoint or "")
        if models.ft and not (folder / CONFIG).exists() and checkpoints(folder):
            newest = str(latest_checkpoint(folder)[0])
            models = as_fine_tune(models, newest)
        return locate(models, Events()).task
    return None


def as_fine_tune(models: Models, path: str) -> Models:
    """The same base, under a checkpoint that is either an adapter or a whole model."""
    models = replace(models, adapter=None, checkpoint=None, recording=None)
    if path.lower().endswith(".gguf"):
        under = (
            models.base_engine
            if models.base_engine and models.base_engine.path
            else Engine.model_construct()
        )
        place = "adapter" if read_gguf(path).is_lora and under.path else "path"
        return replace(models, ft_engine=under.model_copy(update={place: path}))
    if models.engines:
        raise InputError(f"{path}: the suite's models are on engines, so name a .gguf file.")
    if is_whole_model(Path(path)):
        if not models.base:
            raise InputError(
                f"{path}: this is a whole model, which does not say what its base is. "
                'Name it in the suite, with "models: {base: {base: ORIGINAL}}".'
            )
        return replace(models, checkpoint=path)
    return replace(models, adapter=path)


def alone(model: str | Engine, under: str | Engine | None, options: LoadOptions) -> Models:
    """A model as it is shipped, beside no other. If it is an adapter, it goes on `under`."""
    options = options.model_copy(update={"quantize": None, "chat_template_kwargs": {}})
    if isinstance(model, str):
        if not Path(model, CONFIG).exists():
            dtype = "saved" if options.dtype == "auto" else options.dtype  # as transformers does
            return Models(options.model_copy(update={"dtype": dtype}), base=model)
        if isinstance(under, Engine):
            raise InputError(
                f"{model}: a PEFT adapter cannot go on {under.name}. Convert it first."
            )
        return Models(options, base=under, adapter=model)
    if model.path and isinstance(under, Engine) and under.path and read_gguf(model.path).is_lora:
        model = model.model_copy(update={"path": under.path, "adapter": model.path})
    return Models(options, base_engine=model)


def in_fp32(models: Models) -> Models:
    options = models.options.model_copy(update={"dtype": "fp32"})
    return replace(models, options=options, baseline=models.baseline and in_fp32(models.baseline))
