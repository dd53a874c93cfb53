"""`export_parity`: is the model that ships still the fine-tune?"""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, ValidationInfo, model_validator

from sway.errors import InputError, quoted
from sway.models.locating import alone
from sway.models.requests import Generate, Request
from sway.models.views import BASE
from sway.probes.base import Evidence, Finding, ProbeContext, item_values
from sway.probes.criteria import Holds
from sway.probes.export import causes
from sway.probes.export.agreement import Agreement, same_answer
from sway.probes.export.fields import Export
from sway.probes.export.measuring import SCORED_TOKENS, Measured, log_probs_in_fp32, measure
from sway.probes.export.scale import Rescaled, fit_scale
from sway.probes.export.survival import NO_EFFECT, Survival, within_tolerance
from sway.probes.export.usage import Cause, Difference
from sway.probes.generation.common import GenerationFields
from sway.probes.generation.pack import question_pack
from sway.results.report import Category
from sway.scorers.reading.answer import read_answers
from sway.scorers.scoring import Scoring
from sway.stats.intervals import mean_interval
from sway.stats.paired import PairedDifference
from sway.suite.context import LoadContext
from sway.suite.engines import Engine
from sway.suite.items import Item, Items
from sway.suite.items.questions import Question, Questions, is_recorded
from sway.suite.models import Models

_NEW_TOKENS = 64
"""With no references to go by. Greedy answers have long since parted by then, if they will."""


def _opening(text: str | None, asked: Item) -> Item:
    """After a whole document a model writes only its end, so that is cut to its first half."""
    words = list(re.finditer(r"\S+", text or ""))
    if not text or len(words) < 4 or not (len(words) > 64 or text.rstrip().endswith((".", "!"))):
        return asked
    return asked.model_copy(update={"prompt": text[: words[min(len(words) // 2, 64) - 1].end()]})


class ExportParityEvidence(Evidence):
    export: str
    precision: str | None
    """How its weights are saved, if that is known."""
    cause: Cause | None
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
    """Is the merged, GGUF or served model still the fine-tune?"""

    category: ClassVar[Category] = "adherence"
    evidence_type: ClassVar = ExportParityEvidence
    statistic: ClassVar = "share of the fine-tune that survived"
    better: ClassVar = None
    advice: ClassVar = {
        "": "Read the answers that differ, and add prompts like those.",
        "exported_base": 'Run it again with --exported-base, or with "exported_base" in the suite.',
        "stops": 'Double "max_new_tokens", and add a termination probe to the suite.',
        "prompts": "Give prompts like those of the training data, without their answers' text.",
        "stop_tokens": "Make eos_token_id the same in the fine-tune's and the export's "
        "generation_config.json.",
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
        if self.prompts is None:
            budget = self.max_new_tokens or SCORED_TOKENS
            return replace(self.request, as_questions=True, max_new_tokens=budget, references=())
        usual = None if self.request.references else _NEW_TOKENS
        rows = [
            _opening(own.text, item) for own, item in zip(self.prompts, self.asked, strict=True)
        ]
        items = Items(rows, self.asked.places)
        return replace(self.request, items=items, max_new_tokens=self.max_new_tokens or usual)

    def measurements(self) -> list[Request]:
        return [self._asked]

    def other_models(self, models: Models) -> list[Models]:
        export = alone(self.export, self.exported_base or models.base, models.options)
        if self.exported_base is None:
            return [export]
        return [export, alone(self.exported_base, models.base, models.options)]

    def assess(self, context: ProbeContext) -> Finding:
        export, *under = self.other_models(context.models)
        found = measure(context, self._asked, export, next(iter(under), None))
        agreement, accuracy = self._agreement(context, found)
        survival = Survival(found.log_probs, self.units[found.rows]) if found.log_probs else None
        has_effect = survival and survival.effect >= NO_EFFECT
        if survival and has_effect and survival.exported_base_is_tuned:
            raise InputError(
                '"exported_base" behaves as the fine-tune does. Give an export of the base alone; '
                "a llama-server needs one server for each, since it takes any model name."
            )
        cause = next(
            (f.cause for f in found.faults if f.check.otherwise == "fail" and f.cause), None
        )
        rescaled = self._rescaled(context, found) if has_effect and not cause else None

        of_weights = self._of_weights(context, found, survival, rescaled, agreement)
        of_answers = self._of_answers(found, agreement, accuracy)
        criteria = [*of_weights, *(fault.check for fault in found.faults), *of_answers]
        if cause:
            criteria.sort(key=lambda check: check.name != cause)
        survival = survival if has_effect else None
        verdicts = {c.name: c.otherwise for c in criteria if not c.condition}
        failed = "fail" in verdicts.values()
        cause = cause or self._cause(context, found, survival, rescaled, agreement, verdicts)
        evidence = self._evidence(found, survival, rescaled, agreement, cause)
        remark = ""
        if agreement:
            remark = f"{sum(agreement.same):,} of {len(agreement.same):,} greedy answers agree"
        if accuracy and accuracy.condition and evidence.accuracy != evidence.export_accuracy:
            remark += f", and {accuracy.holds}"
        served = isinstance(self.export, Engine) and bool(self.export.url)
        advice = causes.advice(cause, rescaled, found.precision, served=served)
        if found.export_chose_tokens:
            context.events.note(
                f"{evidence.export} shows neither its token ids nor its stop tokens, so sway "
                "compared the lengths of its prompts, and whether its answers stop."
            )
        finding = Finding(
            raw=survival.share if survival else None,
            criteria=criteria,
            remark=remark,
            advice=f"{advice}." if cause or failed else "",
            evidence=evidence,
            exhibits=[agreement.examples(evidence.export)] if agreement else [],
        )
        if survival is None:
            return finding
        return replace(
            finding,
            ci_95=mean_interval(survival.by_item, survival.units, context.rng("interval")),
            items=item_values(self.questions.take(found.rows.tolist()), survival.by_item),
        )

    def _cause(
        self,
        context: ProbeContext,
        found: Measured,
        survival: Survival | None,
        rescaled: Rescaled | None,
        agreement: Agreement | None,
        verdicts: Mapping[str, str],
    ) -> Cause | None:
        """Where the prompts and the stop tokens are right. `verdicts` are of the unmet checks."""
        if "fail" not in verdicts.values() and "scale" not in verdicts:
            return next((fault.cause for fault in found.faults if fault.cause), None)
        if survival and not rescaled and self._is_right_in_fp32(context, found, survival):
            return "quantization"
        if agreement and not rescaled and verdicts.get("tolerance") != "fail":
            unlisted = verdicts.get("stops") == "fail" and found.stop_tokens is None
            if unlisted or agreement.ends_early:
                return "stop_tokens"
        if survival:
            return causes.cause_in_weights(survival, rescaled, found.precision)
        base = read_answers(context.measure(self._asked, BASE))
        as_base = agreement and np.mean([*map(same_answer, base, agreement.export)]) > 0.5
        return "adapter_missing" if as_base else None

    def _is_right_in_fp32(self, context: ProbeContext, found: Measured, survival: Survival) -> bool:
        """A few models cannot bear to compute in 16 bits, although their weights can."""
        if not causes.is_half(found.precision):
            return False
        exact = log_probs_in_fp32(context, self.other_models(context.models)[0], found)
        return exact is not None and Survival(exact, survival.units).error < survival.error / 3

    def _agreement(
        self, context: ProbeContext, found: Measured
    ) -> tuple[Agreement | None, Holds | None]:
        if found.export is None:
            return None, None
        ft, export, items = read_answers(found.ft), read_answers(found.export), self.questions
        prompts = [
            item.prompt if isinstance(item.prompt, str) else own.question
            for item, own in zip(self._asked.items, items, strict=True)
        ]
        agreement = Agreement(
            items, prompts, self.units, ft, export, found.ft["max_new_tokens"][0], None
        )
        if self.prompts is None or not all(item.target.references for item in items):
            return agreement, None
        scoring = Scoring.of(items)
        was, now = scoring.values(context, ft), scoring.values(context, export)
        fall = PairedDifference(was - now, self.units, scoring.graded)
        p = fall.p_above_zero(context.rng("worse"), self.alpha)
        agreement = replace(agreement, scores=(was, now))
        graded = scoring.graded
        return agreement, agreement.accuracy(
            scoring.name, graded=graded, clearly_worse=p <= self.alpha
        )

    def _rescaled(self, context: ProbeContext, found: Measured) -> Rescaled | None:
        if found.tokens is None or found.log_probs is None:
            return None
        fit = fit_scale(context, found.tokens, found.log_probs)
        if fit is None or fit.lost:
            return fit
        # Coarse rounding makes a model less sure, just as a somewhat weaker adapter would.
        blunted = (
            causes.is_coarse(found.precision) and not self.exported_base and 0.5 < fit.scale < 1
        )
        return None if blunted or abs(fit.scale - 1) <= self.tolerance else fit

    def _of_weights(
        self,
        context: ProbeContext,
        found: Measured,
        survival: Survival | None,
        rescaled: Rescaled | None,
        agreement: Agreement | None,
    ) -> list[Holds]:
        if survival is None:
            said = "the server gives no usable log-probabilities, so only answers were compared"
            unknown = Holds(name="tolerance", condition=False, fails=said, otherwise="warn")
            return [unknown] * found.export_chose_tokens
        if survival.effect < NO_EFFECT:
            said = "the fine-tune does not differ from its base on these prompts: give others"
            return [Holds(name="tolerance", condition=False, fails=said, otherwise="skip")]
        explained = self.exported_base or rescaled or causes.is_exact(found.precision)
        bias = 0 if explained else 1 if found.export_chose_tokens else -1
        limits = survival.limits(context.rng("limits"), self.alpha)
        share = within_tolerance(survival, limits, self.tolerance, self.alpha, bias)
        if self.exported_base and not share.condition:
            # Where the fine-tune is sure, rounding moves only the base, and so does not cancel.
            direct = Survival(replace(survival.log_probs, exported_base=None), survival.units)
            limits = direct.limits(context.rng("limits"), self.alpha)
            if within_tolerance(direct, limits, self.tolerance, self.alpha, -1).condition:
                said = (
                    f"the export matches the fine-tune itself, with a share of {direct.share:.2f}"
                )
                share = replace(share, condition=True, holds=said)
        if (
            not rescaled
            or causes.cause_in_weights(survival, rescaled, found.precision) != "adapter_scale"
        ):
            return [share]
        unseen = share.condition and agreement is not None and all(agreement.same)
        said = causes.strength(rescaled)
        return [
            Holds(
                name="scale", condition=False, fails=said, otherwise="warn" if unseen else "fail"
            ),
            share,
        ]

    def _of_answers(
        self, found: Measured, agreement: Agreement | None, accuracy: Holds | None
    ) -> list[Holds]:
        if agreement is None:
            return []
        checks = [*filter(None, [accuracy]), agreement.stops(self.alpha), agreement.has_answers()]
        return [*checks, agreement.keeps_sure_answers(found.sure, self.tolerance, self.alpha)]

    def _evidence(
        self,
        found: Measured,
        survival: Survival | None,
        rescaled: Rescaled | None,
        agreement: Agreement | None,
        cause: Cause | None,
    ) -> ExportParityEvidence:
        scores = agreement and agreement.scores
        return ExportParityEvidence(
            export=self.export if isinstance(self.export, str) else self.export.name,
            precision=found.precision,
            cause=cause,
            num_items=len(self.questions),
            num_tokens=len(survival.d) if survival else 0,
            effect=survival and survival.effect,
            residual=survival and survival.residual,
            scale=rescaled and rescaled.scale,
            lost_settings=list(rescaled.lost) if rescaled else [],
            first_difference=next((f.difference for f in found.faults if f.difference), None),
            stop_token_ids=found.ft["stop_tokens"][0].tolist(),
            export_stop_token_ids=found.stop_tokens,
            answers_agree=agreement and sum(agreement.same),
            stopped=int(np.sum(found.ft["finish"] == "stop")),
            export_stopped=agreement and sum(a.finish == "stop" for a in agreement.export),
            accuracy=scores[0].mean() if scores else None,
            export_accuracy=scores[1].mean() if scores else None,
        )
