"""From the flags of `check` and `init` to the starter suite."""

from typing import Any

from sway import presets
from sway.errors import InputError, listing
from sway.heldout import HeldOut, read_heldout
from sway.models.locating import task_of
from sway.suite.load import models_from_flags

_ASK_THE_BASE_MORE = {"spillover", "target_lift", "preference_flip", "forgetting"}


class Starter:
    def __init__(
        self,
        command: str,
        models: dict[str, Any],
        *,
        data: str | None,
        train: str | None,
        prompts: str | None = None,
        labels: str | None,
        sample: int | None,
        single_purpose: bool,
    ) -> None:
        task = task_of(models_from_flags(command, models))
        if labels is not None and task not in (None, "classification"):
            raise InputError("--labels names a classifier's outputs, and this is none. Remove it.")
        self.heldout: HeldOut | None = None
        self.warnings: list[str] = []
        self.writes_text = task in (None, "causal", "seq2seq")
        if task and not self.writes_text:
            self.entries = presets.for_other_task(task, data, prompts, labels)
            if train is not None:
                self.warnings.append(
                    "leakage is left out, and --train is not read, since this model writes no text."
                )
            return
        self.heldout = None if data is None else read_heldout(data, "--data", sample)
        trained = None if train is None else read_heldout(train, "--train", sample)
        self.entries = presets.for_language_model(
            self.heldout, prompts=prompts, train=trained, single_purpose=single_purpose
        )
        if models.get("base", {}).get("kind") == "recorded":
            self._keep_what_a_recording_answers()
        if trained:
            self._check_training_data(trained)

    def _keep_what_a_recording_answers(self) -> None:
        if self.heldout is None:
            raise InputError("--base holds answers to held-out items. Also pass those as --data.")
        beyond = [entry for entry in self.entries if entry.kind in _ASK_THE_BASE_MORE]
        self.entries = [entry for entry in self.entries if entry not in beyond]
        self.warnings.append(
            f"Left out {', '.join(entry.kind for entry in beyond)}, since --base holds only "
            "answers to --data. To learn what else changed, also run this without --base."
        )

    def _check_training_data(self, trained: HeldOut) -> None:
        if self.heldout is None:
            raise InputError("--train is compared with held-out items. Also pass --data.")
        if not any(entry.kind == "leakage" for entry in self.entries):
            self.warnings.append(
                "leakage is left out, since it takes items with one answer, and no pairs."
            )
        items = self.heldout.items
        if shared := sorted(set(range(len(items))) - set(items.not_in(trained.items))):
            self.warnings.append(
                f"{len(shared)} of {len(items)} held-out items also occur in the training data "
                f"({listing(items.places[i] for i in shared)}), so the probes would count "
                "memorising as learning. Remove them."
            )
