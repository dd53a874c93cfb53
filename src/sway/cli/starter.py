"""From the flags of `check` and `init` to the starter suite."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from sway import presets
from sway.cli.abilities import Abilities, LeftOut
from sway.errors import InputError
from sway.heldout import TRIPLES, HeldOut, has_one_answer_a_row, read_answered, read_heldout
from sway.models.locating import task_of
from sway.suite.load import models_from_flags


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
        hosts: Collection[str] = (),
        later: Sequence[presets.Entry] = (),
    ) -> None:
        """`later` are entries that the command will add to the suite."""
        ft, base = models.get("ft", {}), models.get("base", {})
        is_elsewhere = "adapter" not in ft or "kind" in base
        if is_elsewhere and data is None and not ft.keys() & {"url", "path", "adapter"}:
            raise InputError("there is nothing to judge. Name an adapter, or give --data FILE.")
        if is_elsewhere and data is None:
            raise InputError(
                "a server or recorded answers can be judged only on held-out items. Give them "
                "with --data FILE."
            )
        named = models_from_flags(command, models)
        task = task_of(named)
        if labels is not None and task not in (None, "classification"):
            raise InputError("--labels names a classifier's outputs, and this is none. Remove it.")
        if train is not None and data is None:
            raise InputError("--train is compared with held-out items. Also pass --data.")
        self.defaults = presets.DEFAULTS | ({} if train is None else {"train": train})
        self.heldout: HeldOut | None = None
        self.warnings: list[str] = []
        self.has_weights = "adapter" in ft
        self.writes_text = task in (None, "causal", "seq2seq")
        audit = [] if train is None else [presets.audited(data)]
        if task and not self.writes_text:
            self.entries = presets.for_other_task(task, data, prompts, labels)
            if task == "classification":
                self.entries += audit
            return
        if data is not None:
            in_data = not named.ft or ft.get("path") == data
            self.heldout = (read_answered if in_data else read_heldout)(data, "--data", sample)
        self.entries = presets.for_language_model(
            self.heldout,
            prompts=prompts,
            private=train is not None and has_one_answer_a_row(train),
            single_purpose=single_purpose,
        )
        self.entries += audit
        if train is not None and not any(entry.kind == "leakage" for entry in self.entries):
            self.warnings.append(
                "leakage is left out, since it takes items with one answer, and no pairs."
            )
        if is_elsewhere:
            self._keep_what_can_run(Abilities(command, models, sample, hosts, train, later))

    def _keep_what_can_run(self, abilities: Abilities) -> None:
        assert self.heldout is not None
        entries, probes, left_out = [], [], defaultdict(list)
        if not (self.has_weights or self.heldout.questions or self.heldout.learning == TRIPLES):
            self.entries.insert(0, presets.stops(self.heldout.source))  # it needs only prompts
        for entry in self.entries:
            try:
                probe = abilities.probe(entry)
            except LeftOut as reason:
                if entry.enabled:
                    left_out[str(reason)].append(self._called(entry))
                continue
            entries.append(entry)
            if entry.enabled and (probe.needs != "nothing" or probe.recordings()):
                probes.append(probe)
        said = [f"Left out {', '.join(kinds)}, since {why}." for why, kinds in left_out.items()]
        if not probes:
            raise InputError(
                "no probe can run. Recorded answers must be to most items of --data, and each "
                'needs its item\'s prompt or "id".',
                *said,
            )
        self.entries = entries
        self.warnings += said

    def _called(self, entry: presets.Entry) -> str:
        has_a_twin = sum(other.kind == entry.kind for other in self.entries) > 1
        return f'{entry.kind} ("{entry.name}")' if has_a_twin else entry.kind
