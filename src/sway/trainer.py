"""A transformers `Trainer` callback that runs a suite on the live model at each save."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from sway.errors import InputError
from sway.models.hf.adapter.files import open_adapter
from sway.models.hf.files import Checkpoint, ModelFiles
from sway.models.hf.live import LiveSource, check_base_is_intact, undisturbed
from sway.models.hf.versions import loaded_commit
from sway.render.summary import tally
from sway.results.report import Report
from sway.results.text import no_ci_commands
from sway.runner.plan import check_code, plan
from sway.runner.run import RunOptions, SuiteRun
from sway.suite.load import load_suite
from sway.suite.models import Models

__all__ = ["SwayCallback"]

_log = logging.getLogger("sway")
_FOLDER = "_sway"
"""Reports quote held-out items, and a Trainer pushes no folder whose name starts with "_"."""


class SwayCallback(TrainerCallback):  # type: ignore[misc]
    """Writes `checkpoint-N.json` to `out` (by default `_sway` in the Trainer's output folder).

    The live model replaces the suite's fine-tune. A bad suite raises InputError here; after that,
    an error is logged, and training goes on. `allow_code` is as in `sway.run`.
    """

    def __init__(
        self, suite: str | Path, out: str | Path | None = None, *, allow_code: bool = False
    ) -> None:
        self._suite = load_suite(suite, adapter=".")  # a stand-in until the first save
        check_code(self._suite, plan(self._suite), allowed=allow_code)
        self._allow_code = allow_code
        self._path, self._out = Path(suite).absolute(), out
        self._refused = False
        self.reports: dict[int, Report] = {}
        """The report of each save so far, by step."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        try:
            self._refused = False
            if self._out and _is_pushed(Path(self._out), args):
                _log.warning(
                    "sway's reports quote your held-out items, and push_to_hub will upload %s. "
                    "Leave out `out`, or name a folder outside the Trainer's.",
                    self._out,
                )
            if not _writes(given["model"]):
                return
            if _is_sharded(args, given["model"]):
                raise InputError("FSDP, DeepSpeed or tensor parallelism owns the model's weights.")
            check_base_is_intact(_unwrapped(given["model"]))
        except Exception as error:
            self._refused = True
            _log.error(
                "sway will not score this model while it trains, since it cannot switch it back "
                "to the base: %s Run `sway sweep` on its checkpoints instead.",
                error,
            )

    def on_save(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if self._refused or not state.is_world_process_zero:
            return
        name = f"checkpoint-{state.global_step}"
        try:
            model, tokenizer = _unwrapped(given["model"]), given.get("processing_class")
            run = self._run(model, tokenizer, Path(args.output_dir, name))
            with undisturbed(model):
                report = self.reports[state.global_step] = run.execute()
            report.save(Path(self._out or Path(args.output_dir, _FOLDER), f"{name}.json"))
        except Exception as error:
            _log.error(
                "sway could not score %s, and training goes on: %s",
                name,
                no_ci_commands(str(error)),
            )
        else:
            level = logging.INFO if report.verdict == "pass" else logging.WARNING
            _log.log(level, "sway: %s: %s", name, tally(report))

    def _run(self, model: Any, tokenizer: Any, saved: Path) -> SuiteRun:
        if not _writes(model):  # only its files tell whether its head is new, and how it pools
            suite = load_suite(self._path, adapter=saved)
            return SuiteRun(suite, RunOptions(cache=False, allow_code=self._allow_code))
        check_base_is_intact(model)
        models = replace(self._suite.models, adapter=str(saved))
        options = RunOptions(
            source=_live_source(model, tokenizer, models), cache=False, allow_code=self._allow_code
        )
        return SuiteRun(replace(self._suite, models=models), options)


def _is_pushed(folder: Path, args: Any) -> bool:
    root, folder = Path(args.output_dir).resolve(), folder.resolve()
    if not args.push_to_hub or not folder.is_relative_to(root):
        return False
    return folder != root and not str(folder.relative_to(root)).startswith(("_", "checkpoint-"))


def _writes(model: Any) -> bool:
    return hasattr(model, "can_generate") and bool(model.can_generate())


def _is_sharded(args: Any, model: Any) -> bool:
    """If so, a forward pass on one rank alone would wait for the others for ever."""
    # `accelerate launch` chooses these in the environment, and leaves the arguments unset.
    launched = (os.environ.get(f"ACCELERATE_USE_{name}", "") for name in ("FSDP", "DEEPSPEED"))
    return bool(
        args.fsdp
        or args.deepspeed
        or any(value.lower() == "true" for value in launched)
        or any(hasattr(parameter, "device_mesh") for parameter in model.parameters())
    )


def _unwrapped(model: Any) -> Any:
    return getattr(model, "_orig_mod", model)


def _live_source(model: Any, tokenizer: Any, models: Models) -> LiveSource:
    name, adapter = model.name_or_path, open_adapter(str(models.adapter))
    if name and not Path(name).exists():
        base = Checkpoint(
            name, loaded_commit(model, models.revision or adapter.config.get("revision")) or "main"
        )
    else:  # named as any other run names it, so that the reports can be compared
        base = Checkpoint(name and str(Path(name).absolute()))
    files = ModelFiles(base, adapter)
    options = models.options.model_copy(update={"trust_remote_code": False})
    return LiveSource(files, options, model, getattr(tokenizer, "tokenizer", tokenizer))
