"""`export_parity`: is the model that ships still the fine-tune?"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, ValidationInfo, model_validator

from sway.errors import InputError, quoted
from sway.models.locating import alone
from sway.models.requests import Generate, Request
from sway.models.views import BASE
from sway.probes.base import Evidence, Finding, ProbeContext, item_values
from sway.probes.criteria import Criterion, Holds, Near
from sway.probes.export.agreement import Agreement, Scores, same_answer
from sway.probes.export.fields import Export
from sway.probes.export.measuring import SCORED_TOKENS, Measured, log_probs_in_fp32, measure
from sway.probes.export.precision import is_coarse, is_exact
from sway.probes.export.scale import Rescaled, fit_scale
from sway.probes.export.survival import NO_EFFECT, Survival
from sway.probes.export.usage import Difference
from sway.probes.generation.common import GenerationFields
from sway.probes.generation.pack import question_pack
from sway.probes.symptoms import ExportDiffers, ExportWeights
from sway.results.causes import Cause
from sway.results.report import Category, Verdict
from sway.scorers.base import Scorer
from sway.scorers.reading.answer import read_answers
from sway.scorers.scoring import Scoring
from sway.stats.intervals import mean_interval
from sway.suite.context import LoadContext
from sway.suite.engines import Engine
from sway.suite.items import Item, Items
from sway.suite.items.questions import Question, Questions, is_recorded
from sway.suite.models import Models

_NEW_TOKENS = 64
"""With no references to go by. Greedy answers have long since parted by then, if they will."""
_FEWEST_WORDS, _LONGEST_OPENING = 4, 64
"""A shorter text has no half worth asking, and a longer one is a document however it ends."""
_BLUNTEST = 0.5
"""Coarse rounding makes a model less sure, as a weaker adapter would, down to this strength."""


def _opening(text: str | None, asked: Item) -> Item:
    """After a whole document a model writes only its end, so that is cut to its first half."""
    words = list(re.finditer(r"\S+", text or ""))
    if not text or len(words) < _FEWEST_WORDS:
        return asked
    if len(words) <= _LONGEST_OPENING and not text.rstrip().endswith((".", "!")):
        return asked
    last = words[min(len(words) // 2, _LONGEST_OPENING) - 1]
    return asked.model_copy(update={"prompt": text[: last.end()]})


class ExportParityEvidence(Evidence):
    export: str
    precision: str | None
    """How its weights are saved, if that is known."""
    cause: Cause | None = None
    num_items: int
    num_tokens: int
    """Those on which log-probabilities were compared."""
    effect: float | None
    """The root mean square of d, in nats a token."""
    residual: float | None
    """What the export changes besides its share of d, as a multiple of d."""
    scale: float | None
    """The strength at which the fine-tune matches the export, if it does at another than 1."""
    lost_settings: list[str]
    """Settings of the adapter's config without which it matches the export."""
    first_difference: Difference | None
    stop_token_ids: list[int]
    export_stop_token_ids: list[int] | None
    """Of an engine, those of the fine-tune's on which it stops. Null where it cannot be asked."""
    answers_agree: int | None
    stopped: int
    export_stopped: int | None
    accuracy: float | None
    """The fine-tune's, if every prompt has a right answer."""
    export_accuracy: float | None


class ExportParity(GenerationFields):
    """Is the export still the same model? It may be merged, a GGUF file or served."""

    category: ClassVar[Category] = "adherence"
    evidence_type: ClassVar = ExportParityEvidence
    statistic: ClassVar = "share of the fine-tune that survived"
    better: ClassVar = None
    version: ClassVar = 3
    advice: ClassVar = {
        "": "Read the answers that differ, and add prompts like those.",
        "exported_base": 'Run it again with --exported-base, or with "exported_base" in the suite.',
        "stops": 'Double "max_new_tokens", and add a termination probe to the suite.',
        "stop_tokens": "Make eos_token_id the same in the export's generation_config.json and in "
        "that of the adapter's base, or of the full fine-tune.",
    }

    kind: Literal["export_parity"] = "export_parity"
    export: Export
    """A Hugging Face folder or id, a .gguf model or LoRA, or a server as {url, model}."""
    exported_base: Export | None = None
    """The base, exported in the same way. It takes the export's own noise out of the result."""
    prompts: Questions | None = None
    """Prompts like the training data, with right answers if you have them. Unset: the ordinary
    questions of `spillover`."""
    tolerance: float = Field(0.2, gt=0, lt=1)
    """How far from 1 the share that survived may be."""
    max_new_tokens: int | None = Field(None, ge=1, le=2**17)
    """The longest answer. Unset: about twice the longest reference, or 64 if there is none."""
    min_effect: float = Field(0.02, ge=0)
    """The smallest change in that share between two runs that matters."""

    @model_validator(mode="after")
    def _can_be_compared(self, info: ValidationInfo) -> Self:
        if self.temperature:
            raise ValueError('it compares greedy answers. Remove "temperature".')
        if not (context := LoadContext.of(info)).has_weights:
            raise ValueError(
                'it compares an export with a fine-tune that sway runs itself. Give "ft" as an '
                'adapter or a checkpoint, and the engine as "export".'
            )
        if self.export == self.exported_base:
            raise ValueError('"export" and "exported_base" are the same model. Correct one.')
        if is_recorded(self.questions):
            context.note(f'probe {quoted(self.name)} writes its own answers, and ignores "output".')
        return self

    @property
    def questions(self) -> Items[Question]:
        return self.prompts or question_pack()

    @cached_property
    def _asked(self) -> Generate:
        """Beside an engine, which applies no penalties, the fine-tune writes without its own."""
        request = replace(self.request, penalties=not isinstance(self.export, Engine))
        if self.prompts is None:
            budget = self.max_new_tokens or SCORED_TOKENS
            return replace(request, as_questions=True, max_new_tokens=budget, references=())
        usual = None if self.request.references else _NEW_TOKENS
        rows = [
            _opening(own.text, item) for own, item in zip(self.prompts, self.asked, strict=True)
        ]
        items = Items(rows, self.asked.places)
        return replace(request, items=items, max_new_tokens=self.max_new_tokens or usual)

    def measurements(self) -> list[Request]:
        return [self._asked]

    def scorers(self) -> Sequence[Scorer]:
        is_scored = self.prompts and all(item.target.references for item in self.prompts)
        return [Scoring.of(self.questions).scorer] if is_scored else []

    def other_models(self, models: Models) -> list[Models]:
        export = alone(self.export, self.exported_base or models.base, models.options)
        if self.exported_base is None:
            return [export]
        return [export, alone(self.exported_base, models.base, models.options)]

    def assess(self, context: ProbeContext) -> Finding:
        export, *under = self.other_models(context.models)
        found = measure(context, self._asked, export, next(iter(under), None))
        agreement = self._agreement(context, found)
        survival = self._survival(found)
        wrong = [usage.criterion for usage in found.usages if usage.is_wrong]
        rescaled = self._rescaled(context, found) if survival and not wrong else None
        criteria = [
            *wrong,
            *self._of_weights(context, found, survival, rescaled, agreement),
            *(usage.criterion for usage in found.usages if not usage.is_wrong),
            *self._of_answers(found, agreement),
        ]
        evidence = self._evidence(found, survival, rescaled, agreement)
        if found.export_chose_tokens:
            context.events.note(
                f"{evidence.export} shows neither its token ids nor its stop tokens, so sway "
                "compared the lengths of its prompts, and whether its answers stop."
            )
        finding = Finding(
            raw=survival.share if survival else None,
            criteria=criteria,
            symptoms=self._symptoms(context, found, survival, rescaled, agreement),
            conclude=lambda verdict: replace(finding, remark=_remark(agreement, verdict)),
            unmeasured=agreement.unmeasured() if agreement else (),
            evidence=evidence,
            exhibits=[agreement.examples(evidence.export)] if agreement else [],
        )
        if survival:
            finding = replace(
                finding,
                ci_95=mean_interval(survival.by_item, survival.units, context.rng("interval")),
                items=item_values(self.questions.take(found.rows.tolist()), survival.by_item),
            )
        return finding

    def _survival(self, found: Measured) -> Survival | None:
        """None without log-probabilities, or if the fine-tune has no effect that could survive."""
        if found.log_probs is None:
            return None
        survival = Survival(found.log_probs, self.units[found.rows])
        if survival.effect < NO_EFFECT:
            return None
        if survival.exported_base_is_tuned:
            raise InputError(
                '"exported_base" behaves as the fine-tune does. Give an export of the base alone; '
                "a llama-server needs one server for each, since it takes any model name."
            )
        return survival

    def _agreement(self, context: ProbeContext, found: Measured) -> Agreement | None:
        if found.export is None:
            return None
        ft, export, items = read_answers(found.ft), read_answers(found.export), self.questions
        prompts = [
            item.prompt if isinstance(item.prompt, str) else own.question
            for item, own in zip(self._asked.items, items, strict=True)
        ]
        scores = None
        if self.scorers():
            scoring = Scoring.of(items)
            was, now = scoring.values(context, ft), scoring.values(context, export)
            scores = Scores(was, now, scoring.name, scoring.graded)
            if np.isnan(now - was).all():  # the scorer could judge no pair
                scores = None
        budget = found.ft["max_new_tokens"][0]
        return Agreement(items, prompts, self.units, ft, export, budget, scores)

    def _rescaled(self, context: ProbeContext, found: Measured) -> Rescaled | None:
        if found.tokens is None or found.log_probs is None:
            return None
        fit = fit_scale(context, found.tokens, found.log_probs)
        if fit is None or fit.lost:
            return fit
        blunted = (
            is_coarse(found.precision) and not self.exported_base and _BLUNTEST < fit.scale < 1
        )
        return None if blunted or abs(fit.scale - 1) <= self.tolerance else fit

    def _of_weights(
        self,
        context: ProbeContext,
        found: Measured,
        survival: Survival | None,
        rescaled: Rescaled | None,
        agreement: Agreement | None,
    ) -> list[Criterion]:
        if found.log_probs is None and not found.export_chose_tokens:
            return []  # it has another vocabulary, which fails by itself
        if found.log_probs is None:
            said = "the server gives no usable log-probabilities, so only answers were compared"
            return [Holds(name="tolerance", condition=False, fails=said, otherwise="warn")]
        if survival is None:
            said = "the fine-tune does not differ from its base on these prompts: give others"
            return [Holds(name="tolerance", condition=False, fails=said, otherwise="skip")]
        share = survival.within(self.tolerance, context.rng)
        if self.exported_base:
            share = replace(share, or_else=self._matches_directly(context, survival))
        elif not (rescaled or is_exact(found.precision)):
            share = replace(share, bias=survival.bias(1 if found.export_chose_tokens else -1))
        if not (rescaled and rescaled.has_adapter):
            return [share]
        same_strength = Holds(
            name="scale",
            condition=False,
            fails=f"the export is {rescaled}",
            only_warns_if=share if agreement and all(agreement.same) else None,
        )
        return [same_strength, share]

    def _matches_directly(self, context: ProbeContext, survival: Survival) -> Near:
        """Where the fine-tune is sure, rounding moves only the base, and so does not cancel."""
        direct = Survival(replace(survival.log_probs, exported_base=None), survival.units)
        return replace(
            direct.within(self.tolerance, context.rng),
            what="measured from the base itself, the share that survived",
            bias=direct.bias(-1),
        )

    def _of_answers(self, found: Measured, agreement: Agreement | None) -> list[Criterion]:
        if agreement is None or not len(agreement.compared):
            return []
        criteria = [
            agreement.accuracy(),
            agreement.stops(),
            agreement.keeps_sure_answers(found.sure, self.tolerance),
            agreement.topics(),
        ]
        return [criterion for criterion in criteria if criterion]

    def _symptoms(
        self,
        context: ProbeContext,
        found: Measured,
        survival: Survival | None,
        rescaled: Rescaled | None,
        agreement: Agreement | None,
    ) -> ExportDiffers:
        weights = None
        if survival:
            weights = ExportWeights(
                share=survival.share,
                residual=survival.residual,
                error=survival.error,
                base_noise=survival.base_noise,
                error_in_fp32=partial(self._error_in_fp32, context, found),
            )
        return ExportDiffers(
            precision=found.precision,
            served=isinstance(self.export, Engine) and bool(self.export.url),
            weights=weights,
            scale=rescaled.scale if rescaled else None,
            lost_settings=bool(rescaled and rescaled.lost),
            shows_stop_tokens=found.stop_tokens is not None,
            lacks_stop_token=any(usage.lacks_stop_token for usage in found.usages),
            ends_early=bool(agreement and agreement.ends_early),
            share_as_base=partial(self._share_as_base, context, agreement),
        )

    def _error_in_fp32(self, context: ProbeContext, found: Measured) -> float | None:
        exact = log_probs_in_fp32(context, self.other_models(context.models)[0], found)
        return Survival(exact, self.units[found.rows]).error if exact else None

    def _share_as_base(self, context: ProbeContext, agreement: Agreement | None) -> float:
        if agreement is None:
            return 0.0
        base = read_answers(context.measure(self._asked, BASE))
        return float(np.mean(list(map(same_answer, base, agreement.export))))

    def _evidence(
        self,
        found: Measured,
        survival: Survival | None,
        rescaled: Rescaled | None,
        agreement: Agreement | None,
    ) -> ExportParityEvidence:
        scores = agreement and agreement.scores
        return ExportParityEvidence(
            export=self.export if isinstance(self.export, str) else self.export.name,
            precision=found.precision,
            num_items=len(self.questions),
            num_tokens=len(survival.d) if survival else 0,
            effect=survival and survival.effect,
            residual=survival and survival.residual,
            scale=rescaled and rescaled.scale,
            lost_settings=list(rescaled.lost) if rescaled else [],
            first_difference=next((u.difference for u in found.usages if u.difference), None),
            stop_token_ids=found.ft["stop_tokens"][0].tolist(),
            export_stop_token_ids=found.stop_tokens,
            answers_agree=agreement and sum(agreement.same),
            stopped=int(np.sum(found.ft["finish"] == "stop")),
            export_stopped=agreement and sum(a.finish == "stop" for a in agreement.export),
            accuracy=np.nanmean(scores.ft) if scores else None,
            export_accuracy=np.nanmean(scores.export) if scores else None,
        )


def _remark(agreement: Agreement | None, verdict: Verdict) -> str:
    if agreement is None:
        return ""
    said = f"{sum(agreement.same):,} of {len(agreement.same):,} greedy answers agree"
    accuracy = agreement.accuracy()
    if accuracy and accuracy.difference.mean and verdict == "pass":
        said += f", and {accuracy.said}"
    return said
