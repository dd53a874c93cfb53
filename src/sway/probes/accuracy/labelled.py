"""`task_accuracy` on labelled items, for a classifier or a regressor."""

from functools import cached_property
from typing import ClassVar, Self

from pydantic import ConfigDict, model_validator

from sway.errors import InputError, quoted
from sway.models.requests import Predict
from sway.probes.accuracy import new_head
from sway.probes.accuracy.classification import ClassificationEvidence, assess_classes
from sway.probes.accuracy.fields import AccuracyFields, HeadFields
from sway.probes.accuracy.regression import RegressionEvidence, assess_numbers
from sway.probes.accuracy.rows import Labelled, without_labels
from sway.probes.base import Finding, ProbeContext, TooLittleData
from sway.suite.items import Items
from sway.suite.items.rows import Label


class LabelAccuracy(HeadFields):
    """For items with a `label`: does a classifier or a regressor get it right?"""

    model_config = ConfigDict(title="labelled items")

    evidence_type: ClassVar = ClassificationEvidence
    other_evidence_types: ClassVar = (RegressionEvidence,)
    statistic: ClassVar = "accuracy"
    advice: ClassVar = {**AccuracyFields.advice, **new_head.ADVICE}

    target: Items[Labelled]
    """Items like the training data, which were not trained on."""
    labels: list[Label] | None = None
    """The names of a classifier's outputs, in order, if the fine-tune did not save them."""

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        names = self.labels or []
        for name in (name for index, name in enumerate(names) if name in names[:index]):
            raise ValueError(f'"labels" has {quoted(name)} twice. Name each output once.')
        return self

    @cached_property
    def request(self) -> Predict:
        return Predict(items=without_labels(self.target), truncate=self.truncate)

    def measurements(self) -> tuple[Predict]:
        return (self.request,)

    def assess(self, context: ProbeContext) -> Finding:
        if self.request.items.units.max() < 2:
            raise TooLittleData("there are fewer than three independent items: add more")
        if self.assert_drop_lte is not None and context.provenance.new_head:
            raise InputError(
                '"assert_drop_lte" compares with the base, which has no such head as the '
                'fine-tune\'s. Use "assert_accuracy_gte".'
            )
        if context.provenance.task == "classification":
            return assess_classes(self, self.target, self.request, self.labels, context)
        if self.labels:
            raise InputError(
                'the model has one output, a number, so "labels" names nothing. Remove it.'
            )
        return assess_numbers(self, self.target, self.request, context)
