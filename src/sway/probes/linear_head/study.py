"""Cross-validating a head on some of the rows, and fitting the one to keep."""

from dataclasses import dataclass, replace

import numpy as np

from sway.errors import quoted
from sway.probes.base import Artifact, ProbeContext, TooLittleData
from sway.probes.linear_head.evidence import Evaluation, GridPoint, HeadSize, Metrics
from sway.probes.linear_head.features import Features
from sway.probes.linear_head.fields import LinearHeadFields
from sway.probes.linear_head.fitting import Fitter, Head
from sway.probes.linear_head.folds import given_folds, stratified_folds
from sway.probes.linear_head.metrics import Predictions, class_indices
from sway.probes.linear_head.saved import SavedHead
from sway.probes.linear_head.validation import Problem, cross_validate
from sway.stats.arrays import Ints, codes
from sway.suite.items.selection import Selection, selects


@dataclass(frozen=True)
class Split:
    """Rows of the pool, and their folds."""

    selection: Selection
    rows: Ints
    folds: Ints


@dataclass(frozen=True)
class CrossValidated:
    problem: Problem
    predictions: Predictions
    evaluation: Evaluation


class Study:
    """One probe's fits. Only `_holdout` reads a holdout row, and it fits nothing."""

    def __init__(self, spec: LinearHeadFields, context: ProbeContext) -> None:
        self._spec = spec
        self._context = context
        self.classes = sorted({row.label for row in spec.pool})
        self._labels = class_indices([row.label for row in spec.pool], self.classes)
        self.fitter = Fitter()
        self.artifacts: dict[str, Artifact] = {}

    def split(self, selection: Selection) -> Split:
        """Raises TooLittleData if these rows cannot be cross-validated."""
        pool = self._spec.pool
        rows = np.flatnonzero([selects(selection, row) for row in pool])
        labels = self._labels[rows]
        if len(np.unique(labels)) < 2:
            only = quoted(self.classes[labels[0]])
            raise TooLittleData(f"every row has the label {only}: add rows of another class")
        if pool[0].fold is not None:
            return Split(selection, rows, given_folds([pool[i].fold or "" for i in rows.tolist()]))
        order = np.lexsort((labels, np.array(pool.content_hashes)[rows]))  # not the file's order
        units = codes(pool.units[rows[order]].tolist())
        folds = np.empty_like(rows)
        folds[order] = stratified_folds(labels[order], units, self._spec.folds, self._context.seed)
        return Split(selection, rows, folds)

    def evaluate(self, split: Split, features: Features, file: str) -> CrossValidated:
        spec, rows = self._spec, split.rows
        labels, units = self._labels[rows], spec.pool.units[rows]
        problem = Problem(features.pool[rows], labels, units, split.folds, len(self.classes))
        found = cross_validate(problem, spec.c_values, self.fitter, self._context.events)
        best_c = spec.c_values[found.grid.best()]
        head = self.fitter.fit(problem.features, labels, best_c)
        self.artifacts[file] = SavedHead(
            weight=head.weight,
            bias=head.bias,
            classes=[self.classes[i] for i in head.classes],
            c=best_c,
            embedding=features.origin,
            guard_class=spec.guard_class,
            guard_threshold=spec.guard_threshold,
            loading=features.loading,
        ).save
        predictions = Predictions(
            rows=spec.pool.take(rows.tolist()),
            ids=[spec.pool.ids[i] for i in rows],
            units=units,
            classes=self.classes,
            probabilities=found.probabilities,
            guard_class=spec.guard_class,
        )
        at_best_c = replace(predictions, probabilities=found.at_best_c)
        size, products = head.weight.size + head.bias.size, head.weight.size
        lone = [label for label in np.unique(labels) if np.ptp(split.folds[labels == label]) == 0]
        evaluation = Evaluation(
            **dict(predictions.metrics(spec.confidences, self._context.rng("interval"))),
            num_groups=len(np.unique(units)),
            fold_sizes=np.bincount(split.folds).tolist(),
            by_c=[
                GridPoint(
                    c=c,
                    mean_accuracy=accuracy.mean(),
                    mean_macro_f1=f1.mean(),
                    std_accuracy=accuracy.std(),
                    std_macro_f1=f1.std(),
                    fold_accuracy=accuracy.tolist(),
                    fold_macro_f1=f1.tolist(),
                )
                for c, accuracy, f1, _ in zip(spec.c_values, *found.grid, strict=True)
            ],
            best_c=best_c,
            fold_c=found.chosen_c,
            at_best_c=at_best_c.by_confidence(spec.confidences),
            missing_from_training=[self.classes[label] for label in lone],
            head=HeadSize(file=file, parameters=size, size_bytes=4 * size, multiply_adds=products),
            holdout=self._holdout(head, split.selection, features),
        )
        return CrossValidated(problem, predictions, evaluation)

    def _holdout(self, head: Head, selection: Selection, features: Features) -> Metrics | None:
        spec = self._spec
        chosen = [i for i, row in enumerate(spec.held_out) if selects(selection, row)]
        if features.holdout is None or not chosen:
            return None
        rows = spec.held_out.take(chosen)
        classes = self.classes + sorted({row.label for row in rows} - set(self.classes))
        predictions = Predictions(
            rows=rows,
            ids=[spec.held_out.ids[i] for i in chosen],
            units=rows.units,
            classes=classes,
            probabilities=head.probabilities(features.holdout[chosen], len(classes)),
            guard_class=spec.guard_class,
            out_of_fold=False,
        )
        return predictions.metrics(spec.confidences, self._context.rng("holdout interval"))
