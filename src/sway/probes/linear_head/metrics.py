"""From class probabilities to everything that is reported about them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sway.probes.linear_head import evidence
from sway.probes.linear_head.rows import Example
from sway.results.text import excerpt
from sway.stats import classification as stats
from sway.stats.arrays import Floats, Ints

Mask = NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True)
class Predictions:
    rows: Sequence[Example]
    ids: Sequence[str]
    units: Ints
    classes: Sequence[str]
    probabilities: Floats
    guard_class: str | None
    out_of_fold: bool = True

    @cached_property
    def labels(self) -> Ints:
        return class_indices([row.label for row in self.rows], self.classes)

    @cached_property
    def predicted(self) -> Ints:
        return np.asarray(self.probabilities.argmax(axis=1))

    @cached_property
    def confidence(self) -> Floats:
        return np.asarray(self.probabilities.max(axis=1))

    @cached_property
    def right(self) -> Mask:
        return np.equal(self.predicted, self.labels)

    def metrics(self, thresholds: Sequence[float], rng: np.random.Generator) -> evidence.Metrics:
        from sklearn import metrics as sk

        labels, predicted, count = self.labels, self.predicted, len(self.rows)
        ks = np.arange(len(self.classes))
        scores = sk.precision_recall_fscore_support(labels, predicted, labels=ks, zero_division=0)
        bins = stats.reliability(labels, self.probabilities)
        false = self._count_false(np.ones(count, dtype=bool))
        tags = sorted({tag for row in self.rows for tag in row.tags})
        return evidence.Metrics(
            **dict(self.by_confidence(thresholds)),
            num_examples=count,
            classes=list(self.classes),
            accuracy=self.right.mean(),
            macro_f1=stats.macro_f1(labels, predicted),
            macro_f1_ci_95=stats.macro_f1_interval(
                labels, predicted, self.units, rng, out_of_fold=self.out_of_fold
            ),
            majority_accuracy=np.bincount(labels).max() / count,
            per_class={
                name: evidence.ClassScore(precision=p, recall=r, f1=f1, support=support)
                for name, p, r, f1, support in zip(self.classes, *scores, strict=True)
            },
            confusion_matrix=sk.confusion_matrix(labels, predicted, labels=ks).tolist(),
            brier=sk.brier_score_loss(labels, self.probabilities, labels=ks, scale_by_half=False),
            log_loss=stats.log_loss(labels, self.probabilities),
            reliability=[
                evidence.ConfidenceBin(
                    low=index / stats.CONFIDENCE_BINS,
                    high=(index + 1) / stats.CONFIDENCE_BINS,
                    count=size,
                    confidence=confidence,
                    accuracy=accuracy,
                )
                for index, size, confidence, accuracy in zip(*bins, strict=True)
            ],
            guard_false_positives=false,
            guard_false_rate=None if false is None else false / count,
            guard_cases=self._guard_cases(),
            by_tag={tag: self._tag_score(tag) for tag in tags},
            baseline=self.against([row.baseline for row in self.rows]),
        )

    def by_confidence(self, thresholds: Sequence[float]) -> evidence.AtBestC:
        return evidence.AtBestC(
            ece=stats.reliability(self.labels, self.probabilities).ece,
            abstention=[self._abstention(threshold) for threshold in thresholds],
            guard_sweep=[self._guard_point(t) for t in thresholds if self.guard_class],
        )

    def against(self, answers: Sequence[str | None]) -> evidence.Comparison | None:
        """A paired comparison with another system's class names, where it gave any."""
        given = np.array([answer is not None for answer in answers])
        if not given.any():
            return None
        theirs = class_indices(answers, self.classes)
        they_are_right = theirs == self.labels
        fixed, broken = given & self.right & ~they_are_right, ~self.right & they_are_right
        by_unit = np.bincount(self.units, fixed.astype(float) - broken)
        our_false, their_false = given & self._false(self.predicted), self._false(theirs)
        guarded = self.guard_class is not None
        return evidence.Comparison(
            count=given.sum(),
            accuracy=they_are_right[given].mean(),
            head_accuracy=self.right[given].mean(),
            fixed=self._named(fixed),
            broken=self._named(broken),
            both_wrong=self._named(given & ~self.right & ~they_are_right),
            guard_repaired=self._named(their_false & ~our_false) if guarded else None,
            guard_new=self._named(our_false & ~their_false) if guarded else None,
            guard_shared=self._named(our_false & their_false) if guarded else None,
            mcnemar_p=stats.sign_test(int(fixed.sum()), int(broken.sum())),
            grouped_p=stats.sign_test(int((by_unit > 0).sum()), int((by_unit < 0).sum())),
        )

    def records(self) -> Iterator[dict[str, Any]]:
        for index, row in enumerate(self.rows):
            given = {"id": self.ids[index], "text": row.text, "label": row.label}
            predicted, confidence = self.classes[self.predicted[index]], self.confidence[index]
            chances = dict(zip(self.classes, self.probabilities[index].tolist(), strict=True))
            found = {"predicted": predicted, "confidence": float(confidence)}
            yield given | found | {"probabilities": chances}

    def _is_guard(self, indices: Ints) -> Mask:
        return np.isin(indices, [self.classes.index(self.guard_class)] if self.guard_class else [])

    def _false(self, predicted: Ints) -> Mask:
        """The guard's false positives."""
        return self._is_guard(predicted) & ~self._is_guard(self.labels)

    def _count_false(self, among: Mask) -> int | None:
        return int(self._false(self.predicted)[among].sum()) if self.guard_class else None

    def _named(self, mask: Mask) -> list[str]:
        return [self.ids[i] for i in np.flatnonzero(mask).tolist()]

    def _abstention(self, threshold: float) -> evidence.Abstention:
        kept = self.confidence >= threshold
        labels, predicted = self.labels[kept], self.predicted[kept]
        return evidence.Abstention(
            threshold=threshold,
            accepted=kept.sum(),
            coverage=kept.mean(),
            accuracy=self.right[kept].mean() if kept.any() else None,
            macro_f1=stats.macro_f1(labels, predicted) if kept.any() else None,
            guard_false_positives=self._count_false(kept),
        )

    def _guard_point(self, threshold: float) -> evidence.GuardPoint:
        called = self._is_guard(self.predicted) & (self.confidence >= threshold)
        real = self._is_guard(self.labels)
        return evidence.GuardPoint(
            threshold=threshold,
            precision=real[called].mean() if called.any() else None,
            recall=called[real].mean() if real.any() else None,
            false_positives=(called & ~real).sum(),
            cases=self._named(called & ~real),
        )

    def _guard_cases(self) -> list[evidence.GuardCase]:
        false = np.flatnonzero(self._false(self.predicted))
        return [
            evidence.GuardCase(
                id=self.ids[i],
                text=excerpt(self.rows[i].text, 200),
                label=self.rows[i].label,
                confidence=self.confidence[i],
                tags=self.rows[i].tags,
            )
            for i in false[np.argsort(-self.confidence[false], kind="stable")].tolist()
        ]

    def _tag_score(self, tag: str) -> evidence.TagScore:
        tagged = np.array([tag in row.tags for row in self.rows])
        return evidence.TagScore(
            count=tagged.sum(),
            accuracy=self.right[tagged].mean(),
            guard_false_positives=self._count_false(tagged),
        )


def class_indices(names: Sequence[str | None], classes: Sequence[str]) -> Ints:
    """-1 for a name that is no class."""
    index: dict[str | None, int] = {name: i for i, name in enumerate(classes)}
    return np.array([index.get(name, -1) for name in names], dtype=np.intp)
