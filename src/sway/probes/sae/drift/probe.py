"""The `dictionary_drift` probe: its inputs and its criteria."""

from collections.abc import Callable, Sequence
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, ValidationInfo, model_validator

from sway.errors import plural, quoted
from sway.models.locating import as_fine_tune, check_local_files
from sway.probes.base import Finding, ProbeContext, TooLittleData
from sway.probes.criteria import Criterion, Holds, Significant
from sway.probes.sae.drift import wording
from sway.probes.sae.drift.cells import Chains, cells, last_steps, place
from sway.probes.sae.drift.checkpoints import check_chains, read_chains
from sway.probes.sae.drift.evidence import Cell, DriftEvidence, Latent
from sway.probes.sae.drift.fields import DriftFields
from sway.probes.sae.drift.latents import latents
from sway.probes.sae.drift.table import Tables, further_columns, read_table, selected
from sway.probes.sae.fields import POOR_NMSE, SaePath, SaeProbe, check_blocks
from sway.results.text import csv_text, upper_bound
from sway.suite.context import LoadContext
from sway.suite.items.readers.base import column_name
from sway.suite.items.selection import Selection, unmatched
from sway.suite.models import LoadOptions, Models
from sway.suite.problems import located

Chain = Annotated[list[SaePath], Field(min_length=2)]


MIN_TEXTS = 10
MAX_LISTED = 1000
_UNRELATED = 0.9
"""A warm-started SAE does not drift this far by its first step, and an independent one does."""
_TRAINING = [name for name in DriftFields.model_fields if name not in SaeProbe.model_fields]


class DictionaryDrift(DriftFields):
    """Do features drift further than retraining explains?

    A pass shows that the activations changed, not that features were learned.
    """

    evidence_type: ClassVar = DriftEvidence
    keeps_copies: ClassVar[bool] = True
    statistic: ClassVar = "share of drift beyond retraining"
    better: ClassVar = None
    idle: ClassVar = ("min_effect",)  # no items for `sway compare` to pair
    advice: ClassVar = {
        "": "The drift cannot be told from that of retraining an SAE. Add chains and "
        "text, or compare checkpoints that lie further apart.",
        "warm_start": "Start each checkpoint's SAE from the one before, so that its "
        "features can be followed.",
    }

    kind: Literal["dictionary_drift"] = "dictionary_drift"
    table: Tables = None
    """Drift already measured, in one file or several: chain, seed, step, dec_cos and layer."""
    where: Selection | None = None
    """Which rows of `table` to use, as {COLUMN: VALUE}. A list means any of its values."""
    real_chains: list[Chain] | None = Field(None, min_length=1)
    """Lists of SAE checkpoints, each from step 0, that followed the model through fine-tuning."""
    null_chains: list[Chain] | None = Field(None, min_length=1)
    """The same retraining on the unchanged model, in the same order of seeds."""

    @property
    def needs(self) -> Literal["nothing", "model", "fine_tune"]:
        return "nothing" if self.texts is None else "model" if self.checkpoints else "fine_tune"

    @model_validator(mode="after")
    def _inputs_fit(self, info: ValidationInfo) -> Self:
        self._one_input(("table",), ("real_chains", "null_chains"), ("texts", "hook"))
        self._only_with_texts(*_TRAINING)
        if self.where and not self.table:
            raise ValueError('"where" chooses rows of a "table". Remove it.')
        if self.blocks:
            check_blocks(self.blocks, self.size)
        if self.k > self.size:
            raise ValueError(f'"k" is {self.k}, and there are only {self.size} latents. Lower it.')
        if self.checkpoints and "steps" in self.model_fields_set:
            raise ValueError('each of "checkpoints" is one step. Remove "steps".')
        with located():
            if self.table:
                read_table(rows := selected([self.table], self.where))
                for column, value in unmatched(self.where or {}, self.table):
                    LoadContext.of(info).note(
                        f"{quoted(self.name)}: no row has {quoted(value)} as its {quoted(column)}."
                    )
                for column, values in further_columns(rows).items():
                    if column not in map(column_name, self.where or ()):
                        LoadContext.of(info).note(
                            f"{quoted(self.name)}: rows are pooled whatever their {quoted(column)} "
                            f'({values}). To judge only some, add "where".'
                        )
            if self.real_chains and self.null_chains:
                check_chains(self.real_chains, self.null_chains)
            for path in self.checkpoints or ():
                check_local_files(as_fine_tune(Models(LoadOptions(), base="any/base"), path))
        return self

    def assess(self, context: ProbeContext) -> Finding:
        def note(text: str) -> None:
            context.events.note(f"{quoted(self.name)}: {text}.")

        chains = self._chains(context, note)
        found = cells(chains, note)
        _check_enough(chains, found)
        shares = [cell.null_share for cell in found if cell.null_share is not None]
        real, null = [cell.n_real for cell in found], [cell.n_null for cell in found]
        each = latents(chains, last_steps(found), self.alpha)
        drifted = [latent for latent in each if latent.drifted]
        evidence = DriftEvidence(
            num_drifted=len(drifted) if each else None,
            drifted=drifted[:MAX_LISTED],
            paired=chains.paired,
            cells=found,
            null_share_band=(min(shares), max(shares)) if shares else None,
            n_real_range=(min(real), max(real)),
            n_null_range=(min(null), max(null)),
            fidelity=chains.fidelity,
        )
        if chains.fidelity and chains.fidelity.nmse > POOR_NMSE:
            note(
                f"the SAEs reconstruct poorly (NMSE up to {upper_bound(chains.fidelity.nmse, 2)}). "
                'Add texts, or raise "initial_updates" or "k"'
            )
        criteria = self._criteria([cell for cell in found if cell.decisive])
        if self.texts is None:
            criteria += _cold_starts(found)
        last = [cell.null_share for cell in last_steps(found)]
        return Finding(
            raw=None if None in last else 1 - max(share or 0 for share in last),
            criteria=criteria,
            remark=wording.summary(evidence),
            evidence=evidence,
            exhibits=wording.exhibits(evidence),
            artifacts={**chains.files, **({"latents.csv": _as_csv(each)} if each else {})},
        )

    def _chains(self, context: ProbeContext, note: Callable[[str], None]) -> Chains:
        if self.table:
            return read_table(selected([self.table], self.where))
        if self.real_chains and self.null_chains:
            return read_chains(self.real_chains, self.null_chains, note)
        assert self.texts is not None
        if self.seeds < 2:
            raise TooLittleData('each arm needs two chains: set "seeds" to 2 or more')
        if (units := int(self.texts.units.max()) + 1) < MIN_TEXTS:
            raise TooLittleData(
                f"{plural(units, 'independent text')} cannot be resampled and held out: "
                f"add at least {MIN_TEXTS - units}"
            )
        from sway.probes.sae.drift.training import ChainTrainer

        return ChainTrainer(self, context).run()

    def _criteria(self, decisive: Sequence[Cell]) -> list[Criterion]:
        closest = min(decisive, key=lambda cell: cell.residual_range[0])
        above = closest.residual_range[0] > 0
        at = place(closest.layer, closest.step)
        ranges = Holds(
            name="disjoint_ranges",
            condition=above,
            holds="features drift further than retraining explains",
            fails=f"features drift less than in the null chains at {at}"
            if closest.disjoint
            else f"real and null drift overlap at {at}",
        )
        weakest = max(decisive, key=lambda cell: 1 if cell.p_value is None else cell.p_value)
        at = place(weakest.layer, weakest.step)
        if weakest.p_value is None:
            fails = f"the chains do not vary at {at}, so no test is possible"
        else:
            fails = f"real drift is not significantly above null drift at {at}"
            if above:
                fails += ": add chains"
        significant = Significant(
            name="t_test",
            p=1.0 if weakest.p_value is None else weakest.p_value,
            holds="real drift is significantly above null drift",
            fails=fails,
            otherwise="warn",
        )
        return [ranges, significant]


def _as_csv(each: Sequence[Latent]) -> bytes:
    return csv_text([Latent.model_fields, *(dict(latent).values() for latent in each)]).encode()


def _cold_starts(found: Sequence[Cell]) -> list[Criterion]:
    """Rows are matched by index, which means nothing between SAEs that were trained apart."""
    for cell in {cell.layer: cell for cell in reversed(found)}.values():
        if cell.real_range[1] > _UNRELATED:
            cold = (
                f"a real chain is unrelated to its step 0 at {place(cell.layer, cell.step)}: "
                "warm-start each SAE from the one before"
            )
            return [Holds(name="warm_start", condition=False, fails=cold, otherwise="warn")]
    return []


def _check_enough(chains: Chains, found: Sequence[Cell]) -> None:
    """Every layer needs two chains in each arm, at the steps that decide."""
    if not chains.steps:
        raise TooLittleData('no "real" or "null" chain goes beyond step 0: add two of each')
    compared = {cell.layer for cell in found}
    lacking = [key for key in chains.steps if key[0] not in compared]
    for key in lacking + [(cell.layer, cell.step) for cell in found if cell.decisive]:
        step = chains.steps[key]
        for arm, count in {"real": len(step.real), "null": len(step.null)}.items():
            if count < 2:
                raise TooLittleData(
                    f"each arm needs two chains: add {plural(2 - count, f'{arm} chain')} at "
                    f"{place(*key)}"
                )
