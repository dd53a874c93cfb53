"""The `hierarchy` probe: its inputs, its null and its criteria."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from sway.errors import InputError, plural, quoted
from sway.events import Events
from sway.models.devices import choose_device
from sway.models.requests import Columns
from sway.models.sae.capture import capture
from sway.models.sae.files import SaeFiles
from sway.models.sae.layouts import locate
from sway.models.sae.tokens import decoder
from sway.models.views import BASE, FT
from sway.probes.base import Finding, ProbeContext, TooLittleData
from sway.probes.criteria import BeatsCostlyNull, Criterion, Holds, Threshold
from sway.probes.sae.fields import POOR_NMSE, SaePath, SaeProbe, check_blocks
from sway.probes.sae.hierarchy.evidence import HierarchyEvidence, Latent
from sway.probes.sae.hierarchy.exhibits import described_fit, exhibits
from sway.probes.sae.hierarchy.reading import LatentLabel, Reader, as_ids
from sway.probes.sae.hierarchy.rules import Rules
from sway.stats.scales import share_of
from sway.suite.context import LocalPath, PathOrHubId
from sway.suite.items import Items
from sway.suite.mapping import Name
from sway.suite.problems import located
from sway.suite.spec import Share

if TYPE_CHECKING:
    from sway.models.sae.activations import SaeActivations
    from sway.models.sae.dictionary import Dictionary
    from sway.probes.sae.hierarchy.record import FiringRecord

_L0_SAMPLE_CELLS = 2**25
_HOPELESS_L0 = 256
"""Grading a dense code costs up to L0³ a token: beyond this, hours for a worthless answer."""
_SUSPECTS = 'the wrong model, "hook", "center" or "input_scale"'


class Hierarchy(Rules, SaeProbe):
    """Do an SAE's features form a real tree?"""

    evidence_type: ClassVar = HierarchyEvidence
    keeps_copies: ClassVar[bool] = True
    version: ClassVar = 2
    statistic: ClassVar = "share of live children with a real parent"
    idle: ClassVar = ("min_effect",)  # no items for `sway compare` to pair
    advice: ClassVar = {
        "": "Few of its edges are more than chance or frequency. See which rule removes "
        "most of them, and try more text before you conclude that there is no tree.",
        "null": 'Give "sae" and "texts", so that a null can be drawn, or set '
        '"assert_real_share_gte".',
        "fidelity": "The SAE does not reconstruct these activations. Check that the model "
        "and the hook are those that it was trained on.",
    }

    kind: Literal["hierarchy"] = "hierarchy"
    sae: SaePath | None = None
    """The SAE's folder or weights file, or hf://OWNER/NAME@REVISION/SUBFOLDER."""
    subfolder: Name | None = None
    """The folder within `sae` that holds it, such as `layer_12/width_16k/average_l0_82`."""
    hook: Name | None = None
    """Where the SAE reads, such as blocks.6.hook_resid_post or layers.6. Unset: as it says."""
    view: Literal["base", "ft"] | None = None
    """Which model reads the texts. Unset: the fine-tune if there is one."""
    center: bool | None = None
    """Subtract each token's mean first, as TransformerLens may have. Unset: as the SAE says."""
    input_scale: float | None = Field(None, gt=0)
    """Multiplies the activations, for an SAE whose normalisation is not in its weights."""
    activations: LocalPath | None = None
    """Instead of an SAE and texts: an .npz, .safetensors or .pt of latents already computed."""
    tokenizer: PathOrHubId | None = None
    """With `activations`: the model or tokenizer that turns its token ids into text."""
    labels: Items[LatentLabel] | None = None
    """Names for latents: rows of `latent` and `label`, or a mapping from index to name."""
    blocks: list[int] | None = Field(None, min_length=2)
    """Cumulative widths of the nested blocks, ending at the dictionary's. Unset: as it says."""
    assert_real_share_gte: Share | None = None
    """The least share of live children with a real parent. It alone judges `activations`."""

    @property
    def needs(self) -> Literal["nothing", "model", "fine_tune"]:
        return "nothing" if self.sae is None else "fine_tune" if self.view == "ft" else "model"

    @model_validator(mode="before")
    @classmethod
    def _in_its_subfolder(cls, data: Any) -> Any:
        parts = [data.get(name) for name in ("sae", "subfolder")] if isinstance(data, dict) else []
        if not parts or not all(isinstance(p, str) and not getattr(p, "is_null", 0) for p in parts):
            return data
        return data | {"sae": "/".join(str(part) for part in parts)}

    @model_validator(mode="after")
    def _inputs_fit(self) -> Self:
        self._one_input(("sae", "texts"), ("activations",))
        self._only_with_texts("hook", "view", "center", "input_scale", "subfolder")
        if self.sae and self.tokenizer:
            raise ValueError('"tokenizer" is for "activations": the model has its own. Remove it.')
        with located():
            if self.sae is None:
                from sway.models.sae.activations import open_activations

                size = open_activations(str(self.activations)).shapes["w_dec"][0]
                check_blocks(self._blocks(None), size)
            else:
                saved = locate(self.sae)
                self._check_usable(saved)
                check_blocks(self._blocks(saved), size := saved.size)
        for row, place in zip(self.labels, self.labels.places, strict=True) if self.labels else ():
            if row.latent >= size:
                raise ValueError(
                    f"{place} labels latent {row.latent:,}, and there are only {size:,}. Use the "
                    "labels of this SAE."
                )
        return self

    def _check_usable(self, saved: SaeFiles) -> None:
        if saved.only_decoder:
            raise ValueError(f"{self.sae} holds a decoder but no encoder. Save the whole SAE.")
        if saved.transcoder:
            raise ValueError(
                f"{self.sae} is a transcoder or has a skip connection, so its latents do not "
                "reconstruct what it reads. Use a plain SAE."
            )
        if not (self.hook or saved.hook):
            raise ValueError(
                f'{self.sae} does not say where it reads. Add "hook", such as '
                "blocks.6.hook_resid_post."
            )
        if saved.needs_scale and self.input_scale is None:
            raise ValueError(
                f"{self.sae} expects activations scaled by a factor that its files do not hold "
                '(expected_average_only_in). Give it as "input_scale": √width over their mean norm.'
            )

    def _blocks(self, saved: SaeFiles | None) -> list[int]:
        blocks = self.blocks or (saved.blocks if saved else None)
        if blocks is None or len(blocks) < 2:
            raise ValueError(
                f"{self.sae or self.activations} does not say how its latents are nested. "
                'Add "blocks", the cumulative widths, such as [128, 512, 2048].'
            )
        return blocks

    def assess(self, context: ProbeContext) -> Finding:
        from sway.models.sae.activations import read_activations
        from sway.probes.sae.hierarchy import grading, record, reporting

        saved = locate(self.sae) if self.sae else None
        blocks, hook = self._blocks(saved), self.hook or (saved.hook if saved else None)
        if saved and hook:
            dictionary, source = self._encode(saved, hook, context)
        else:
            dictionary, source = None, read_activations(str(self.activations), context.events.note)
        self._check_sparse(source)
        with context.events.task("recording firings"):
            gathered = record.gather(source, blocks, self)
        graded = grading.grade(gathered, source, self, self.alpha, context.events)
        evidence, artifacts = reporting.describe(gathered, graded, self, hook)
        raw, live, real = graded.real_share, graded.live_children, graded.children_with("real")

        criteria: list[Criterion] = []
        if dictionary is not None:
            null = BeatsCostlyNull(
                name="rotated_dictionary",
                claim="the features form a tree",
                against="the same dictionary rotated at random",
                method="rotated_dictionary",
                observed=raw,
                draw=self._rotations(dictionary, source, blocks),
                scale=share_of(max(live, 1)),
            )
            criteria.append(null)
        criteria += self._other_criteria(raw, evidence, source.resid.shape[1], context)
        self._check_enough(int(gathered.totals.count[blocks[0] :].max()), evidence.num_tokens)
        remark = f"{len(real):,} of {live:,} live children have a real parent"
        if untested := len(np.setdiff1d(graded.children_with("untested"), real)):
            remark += f', and {untested:,} more may: "sres_min_count" or "sres_max_children" '
            remark += "left their edges untested"
        reader, shown = self._reader(gathered, source, context), dict[int, Latent]()

        def read(index: int) -> Latent:
            return shown.get(index) or shown.setdefault(index, reader.latent(index))

        pictures = exhibits(evidence, read)
        evidence.latents = [shown[index] for index in sorted(shown)]
        return Finding(
            raw=raw,
            criteria=criteria,
            remark=remark,
            evidence=evidence,
            exhibits=pictures,
            artifacts={**artifacts, "latents.jsonl": reader.write_all},
        )

    def _reader(
        self, gathered: "FiringRecord", source: "SaeActivations", context: ProbeContext
    ) -> Reader:
        decode = (
            context.decode if self.sae else decoder(self.tokenizer) if self.tokenizer else as_ids
        )
        if source.doc_ids is None:
            context.events.note(
                f'{quoted(self.name)}: the file has no "doc_ids", so an edge between two features '
                "of one topic can pass as real. Save each token's text number under that name."
            )
        labels = {row.latent: row.label for row in self.labels or () if row.label}
        return Reader(gathered, source.token_ids, source.doc_ids, decode, labels)

    def _check_sparse(self, source: "SaeActivations") -> None:
        first = next(part for part in source.latents() if part.shape[0])
        l0 = np.count_nonzero(first.data > self.fire_threshold) / first.shape[0]
        if l0 > _HOPELESS_L0 and _is_dense(l0, *source.w_dec.shape):
            advice = (
                f"That suggests an untrained SAE, or {_SUSPECTS}"
                if self.sae
                else "Save the latents after the SAE's activation function"
            )
            raise InputError(
                f"{self.sae or self.activations}: L0 is {l0:,.0f} of {len(source.w_dec):,} latents "
                f"on the first {plural(first.shape[0], 'token')}, which is too dense to grade. "
                f'{advice}. If the latents are right, raise "fire_threshold".'
            )

    def _check_enough(self, most: int, tokens: int) -> None:
        needed = max(self.min_count, self.min_joint, self.sres_min_count)
        if most < needed:
            more = f"about {-(-tokens * needed // most):,} tokens or more" if most else "more text"
            raise TooLittleData(
                f"in {plural(tokens, 'token')} no child fires the {needed} times that grading "
                f"takes: give {more}"
            )

    def _other_criteria(
        self, raw: float, evidence: HierarchyEvidence, width: int, context: ProbeContext
    ) -> list[Criterion]:
        criteria: list[Criterion] = []
        if self.assert_real_share_gte is not None:
            what, limit = "the share of children with a real parent", self.assert_real_share_gte
            least = Threshold(name="assert_real_share_gte", what=what, value=raw, limit=limit)
            criteria.append(least)
        elif self.sae is None:
            no_null = (
                'an activations file has no encoder, and so no null: set "assert_real_share_gte"'
            )
            criteria.append(Holds(name="null", condition=False, fails=no_null, otherwise="warn"))

        fit = described_fit(evidence)
        dense = _is_dense(evidence.l0, evidence.blocks[-1], width)
        if self.sae is not None:
            doubt = f"{fit}, which suggests {_SUSPECTS}"
            error = max(evidence.nmse, evidence.median_nmse)
            fits = error <= POOR_NMSE and evidence.l0 >= 0.5 and not dense
            criteria.append(Holds(name="fidelity", condition=fits, fails=doubt, otherwise="warn"))
            if not fits:
                context.events.note(f"{quoted(self.name)}: {doubt}.")
        elif evidence.nmse > POOR_NMSE or dense:
            context.events.note(
                f'{quoted(self.name)}: {fit}. Check that "resid" is what the SAE read, and that '
                '"b_dec" is in the file.'
            )
        return criteria

    def _encode(
        self, saved: SaeFiles, hook: str, context: ProbeContext
    ) -> tuple["Dictionary", "SaeActivations"]:
        from sway.models.sae import weights
        from sway.models.sae.activations import encoded

        options, (plain,) = context.models.options, self.measurements()
        dictionary = weights.load(saved, self.input_scale).to(choose_device(options.device))
        centred, note = saved.centred and "hook_z" not in hook, context.events.note
        if saved.layout == "state_dict":
            note(
                f"{quoted(self.name)}: the SAE is read as {dictionary.activation}. If it is not, "
                'set "activation" and "k" in its config.'
            )

        def prepare(rows: NDArray[Any], facts: Columns) -> NDArray[Any]:
            if not facts["same_site"][0]:
                note(f"{self.sae} was trained at {saved.hook}, and is read at {hook}.")
            if rows.shape[1] != dictionary.width:
                raise InputError(
                    f"{self.sae}: it reads vectors of width {dictionary.width:,}, and {hook} gives "
                    f'{rows.shape[1]:,}. Use the model and "hook" that it was trained on.'
                )
            x = dictionary.tensor(rows)
            center = centred and facts["layer_norm"][0] if self.center is None else self.center
            return dictionary.normalise(x - x.mean(1, keepdim=True) if center else x).cpu().numpy()

        tokens = replace(plain, prepend_bos=saved.prepend_bos and not options.chat_template)
        view, ids = BASE if self.view == "base" else FT, context.measure(tokens)["token_ids"]
        batches = context.stream(replace(tokens, hooks=(hook,), alias=saved.hook), view)
        found = capture(batches, ids, [hook], prepare)
        x, texts = found.activations[hook], np.repeat(np.arange(len(ids)), [*map(len, ids)])
        dictionary = dictionary.calibrated(_sample(dictionary, x))
        return dictionary, encoded(dictionary, x, found.token_ids, texts)

    def _rotations(
        self, dictionary: "Dictionary", source: "SaeActivations", blocks: list[int]
    ) -> Callable[[np.random.Generator], float]:
        from sway.models.sae.activations import encoded
        from sway.probes.sae.hierarchy import grading, record

        sample = _sample(dictionary, source.resid)
        firings = dictionary.firings(sample, self.fire_threshold)

        def draw(rng: np.random.Generator) -> float:
            turned = dictionary.rotated(rng).with_firings(sample, firings, self.fire_threshold)
            null = encoded(turned, source.resid, source.token_ids, source.doc_ids)
            gathered = record.gather(null, blocks, self)
            return grading.grade(
                gathered, null, self, self.alpha, Events(), only_decisive=True
            ).real_share

        return draw


def _sample(dictionary: "Dictionary", x: NDArray[Any]) -> Any:
    """Enough tokens to measure L0 on."""
    stride = -(-len(x) // min(4096, max(64, _L0_SAMPLE_CELLS // dictionary.size)))
    return dictionary.tensor(x[::stride])


def _is_dense(l0: float, size: int, width: int) -> bool:
    return l0 > min(width, size / 2)
