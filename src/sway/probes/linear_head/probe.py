"""The probe: what it measures, and by what it is judged."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from sway.errors import listing, plural, quoted
from sway.models.requests import Request
from sway.probes.advice import TRAIN_MORE
from sway.probes.base import (
    USUAL_TOLERANCE,
    Finding,
    PerItem,
    ProbeContext,
    TooLittleData,
    item_values,
)
from sway.probes.criteria import Criterion, Holds, Significant, Threshold
from sway.probes.linear_head import features, rivals
from sway.probes.linear_head.advice import recommend
from sway.probes.linear_head.evidence import Evaluation, LinearHeadEvidence
from sway.probes.linear_head.exhibits import exhibits
from sway.probes.linear_head.fields import LinearHeadFields
from sway.probes.linear_head.folds import spanning
from sway.probes.linear_head.null import ShuffleNull
from sway.probes.linear_head.study import CrossValidated, Study
from sway.results.report import ProbeResult, Verdict
from sway.results.text import number
from sway.stats.arrays import Ints, stable_hash
from sway.stats.classification import macro_f1
from sway.stats.shares import mcnemar_p

WORSE_ECE = 0.05


class LinearHead(LinearHeadFields):
    """Is the label linearly readable from frozen embeddings?"""

    category: ClassVar = "structure"
    evidence_type: ClassVar = LinearHeadEvidence
    version: ClassVar = 2
    statistic: ClassVar = "out-of-fold macro F1"
    advice: ClassVar = {
        "": "A linear head on these features is not enough. Read the commonest confusions "
        "for wrong labels, then try another encoder or layer, or more rows.",
        "assert_guard_false_rate_lte": "Too many rows are wrongly given the guard class. "
        'Set "guard_threshold" from the guard curve, '
        "or add rows that resemble that class.",
        "guard_class": "Add rows of the guard class from other groups, so that every fold "
        "has some.",
        "guard_threshold": 'Lower "guard_threshold", or add rows of the guard class.',
        "assert_beats_base": "Fine-tuning has not made the label clearly easier to read. If "
        "the base already scores near 1, these rows cannot show it: give harder ones. "
        f"{TRAIN_MORE}",
        "given_folds": "Keep each group in one fold, or leave the folds to sway.",
    }

    kind: Literal["linear_head"] = "linear_head"

    def measurements(self) -> Sequence[Request]:
        return () if self.needs == "nothing" else features.requests(self)

    @classmethod
    def per_item(cls, result: ProbeResult) -> PerItem:
        """Each run keeps its own labels, since classes get renamed, split and corrected.

        Classes go by a hash of their name, since two runs may number them differently.
        """
        found = result.evidence
        keys = np.array([stable_hash(name) % 2**52 for name in found["classes"]])
        pairs = keys[np.c_[found["labels"], found["predictions"]]]

        def statistic(measured: Ints, _: object) -> float:
            return macro_f1(*np.searchsorted(np.unique(measured), measured.T))

        return PerItem(
            pairs,
            np.zeros(len(pairs)),
            statistic,
            inflation=2,  # as for its interval
            scores=lambda measured, _: (measured[:, 0] == measured[:, 1]) * 1.0,
        )

    @property
    def topic_tolerance(self) -> float:
        return max(USUAL_TOLERANCE, self.min_effect)

    @property
    def plain_question(self) -> str:
        if self.assert_beats_base:
            return "Is the label easier to read from it than from its base?"
        return super().plain_question

    def assess(self, context: ProbeContext) -> Finding:
        study = Study(self, context)
        whole, evidence = self._measure(study, context)
        shuffles = ShuffleNull(whole.problem, evidence, self.c_values, study.fitter)
        null = shuffles.criterion(self.alpha)
        lines = (json.dumps(record) + "\n" for record in whole.predictions.records())
        finding = Finding(
            raw=evidence.macro_f1,
            ci_95=evidence.macro_f1_ci_95,
            criteria=[*self._beats_base(evidence), null, *self._conditions(evidence)],
            evidence=evidence,
            items=item_values(self.pool, whole.predictions.right.astype(float)),
            exhibits=exhibits(evidence),
            artifacts={**study.artifacts, "predictions.jsonl": "".join(lines).encode()},
        )

        remarks = [] if self.assert_beats_base else _beside_base(evidence)
        remarks += [_features(evidence), *rivals.remarks(evidence, self.alpha)]

        def conclude(verdict: Verdict) -> Finding:
            evidence.fits, evidence.unconverged_fits = study.fitter.fits, study.fitter.unconverged
            evidence.null_c, evidence.null_chooses_c = shuffles.commonest_c, shuffles.chooses_c
            for caveat in self._caveats(evidence):
                context.events.note(f"{quoted(self.name)}: {caveat}.")
            advice, reason = recommend(evidence, verdict)
            evidence.recommendation, evidence.recommendation_reason = advice, reason
            return replace(finding, remark="; ".join([f"{advice} ({reason})", *remarks]))

        return replace(finding, conclude=conclude)

    def _measure(
        self, study: Study, context: ProbeContext
    ) -> tuple[CrossValidated, LinearHeadEvidence]:
        split = study.split({})
        main, *others = features.gather(self, context)
        whole = study.evaluate(split, main, "head.safetensors")
        base, encoders = None, {}
        for index, other in enumerate(others, 2):
            if other.origin.view == "base":
                base = study.evaluate(split, other, "head-base.safetensors")
            else:
                file = f"head-encoder-{index}.safetensors"
                encoders[str(other.origin.model)] = study.evaluate(split, other, file)
        subsets: dict[str, Evaluation] = {}
        skipped: dict[str, str] = {}
        for index, (name, selection) in enumerate((self.subsets or {}).items(), 1):
            file = f"head-subset-{index}.safetensors"
            try:
                subsets[name] = study.evaluate(study.split(selection), main, file).evaluation
            except TooLittleData as error:
                skipped[name] = str(error)

        ours, groups = whole.predictions, [row.group for row in self.pool]
        theirs = [study.classes[i] for i in base.predictions.predicted] if base else []
        fitted_groups, fitted_texts = set(groups) - {None}, set(self.pool.content_hashes)
        return whole, LinearHeadEvidence(
            **dict(whole.evaluation),
            guard_class=self.guard_class,
            guard_threshold=self.guard_threshold,
            embedding=main.origin,
            encoders=rivals.rivals(whole, encoders),
            subsets=subsets,
            skipped_subsets=skipped,
            base=base.evaluation if base else None,
            versus_base=ours.against(theirs),
            groups_spanning_folds=spanning(groups, split.folds),
            texts_spanning_folds=spanning(self.pool.content_hashes, split.folds),
            num_holdout=len(self.held_out),
            holdout_overlap=sum(
                row.group in fitted_groups or text in fitted_texts
                for row, text in zip(self.held_out, self.held_out.content_hashes, strict=True)
            ),
            labels=ours.labels.tolist(),
            predictions=ours.predicted.tolist(),
            confidences=ours.confidence.tolist(),
            folds=split.folds.tolist(),
        )

    def _beats_base(self, found: LinearHeadEvidence) -> Iterator[Criterion]:
        if self.assert_beats_base and (other := found.versus_base):
            (said,), ids = _beside_base(found), self.pool.ids
            change = np.isin(ids, other.fixed) * 1.0 - np.isin(ids, other.broken)
            p = mcnemar_p(change, self.pool.units)
            yield Significant(
                name="assert_beats_base",
                p=p,
                holds=said,
                fails=f"{said}: no clear gain",
                warns_if_near=True,
            )
            yield self.no_topic_worse(self.pool, self.pool.units, change, what="rows")

    def _conditions(self, found: LinearHeadEvidence) -> Iterator[Criterion]:
        for name, what, value in (
            ("assert_macro_f1_gte", "macro F1", found.macro_f1),
            ("assert_accuracy_gte", "accuracy", found.accuracy),
        ):
            if (limit := getattr(self, name)) is not None:
                yield Threshold(name=name, what=what, value=value, limit=limit)
        if self.assert_guard_false_rate_lte is not None and found.guard_false_rate is not None:
            rate, at = found.guard_false_rate, ""
            for point in found.at_best_c.guard_sweep:
                if point.threshold == self.guard_threshold:
                    rate = point.false_positives / found.num_examples
                    at = f" at a confidence of {point.threshold:g}"
            yield Threshold(
                name="assert_guard_false_rate_lte",
                what=f"the share of rows wrongly called {quoted(self.guard_class)}{at}",
                value=rate,
                relation="<=",
                limit=self.assert_guard_false_rate_lte,
            )
        for point in found.at_best_c.guard_sweep:
            if point.threshold == self.guard_threshold:
                yield Holds(
                    name="guard_threshold",
                    condition=bool(point.recall),
                    fails=f"at a confidence of {point.threshold:g}, no row of "
                    f"{quoted(self.guard_class)} is recognised",
                    otherwise="warn",
                )
        if self.guard_class in found.missing_from_training:
            yield Holds(
                name="guard_class",
                condition=False,
                fails=f"every row of the guard class {quoted(self.guard_class)} lies in one fold, "
                "so its errors cannot be measured: add more, from other groups",
                otherwise="warn",
            )
        if self.pool[0].fold is not None:
            counts = {"group": found.groups_spanning_folds, "text": found.texts_spanning_folds}
            leaks = " and ".join(plural(count, noun) for noun, count in counts.items() if count)
            yield Holds(
                name="given_folds",
                condition=not leaks,
                holds="no group or text spans the given folds",
                fails=f"the given folds split {leaks}, which flatters every score: keep each in "
                'one fold, or remove "fold"',
                otherwise="warn",
            )

    def _caveats(self, found: LinearHeadEvidence) -> Iterator[str]:
        if missing := found.missing_from_training:
            yield (
                f"every row of {listing(map(quoted, missing))} lies in one fold, so the head that "
                "scored them never saw their class. Add more, from other groups"
            )
        for name, subset in found.subsets.items():
            if lone := [label for label in subset.missing_from_training if label not in missing]:
                yield (
                    f"in the subset {quoted(name)}, every row of {listing(map(quoted, lone))} lies "
                    "in one fold, so scores an F1 of 0 and lowers the subset's macro F1"
                )
        if found.at_best_c.ece > found.ece + WORSE_ECE:
            yield (
                f"the saved head is calibrated worse than the heads that were scored: at its C of "
                f"{found.best_c:g}, ECE is {number(found.at_best_c.ece)} against "
                f"{number(found.ece)}. Do not read its confidences as probabilities"
            )
        if found.unconverged_fits:
            yield (
                f"{found.unconverged_fits:,} of {plural(found.fits, 'fit')} did not converge. "
                'Set "normalize: true", or use smaller "c_values"'
            )
        if found.holdout and found.holdout_overlap:
            yield (
                f"the holdout's scores are flattered by {plural(found.holdout_overlap, 'row')} "
                "whose group or text was also fitted on"
            )
        for name, need in found.skipped_subsets.items():
            yield f"the subset {quoted(name)} was not fitted, because {need}"


def _features(found: LinearHeadEvidence) -> str:
    origin = found.embedding
    if origin.source == "column":
        return "on the rows' own embeddings"
    return f"on {origin.model}" + ("" if origin.layer is None else f" at layer {origin.layer}")


def _beside_base(found: LinearHeadEvidence) -> list[str]:
    if (other := found.versus_base) is None:
        return []
    return [
        f"accuracy is {number(other.head_accuracy, 2)} on the fine-tune's features and "
        f"{number(other.accuracy, 2)} on the base's, with {plural(len(other.fixed), 'row')} "
        f"fixed and {len(other.broken):,} broken"
    ]
