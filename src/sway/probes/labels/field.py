"""The field `human_labels`."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, PrivateAttr, ValidationInfo, model_validator

from sway.probes.base import ModelProbe
from sway.suite.context import LoadContext, LocalPath
from sway.suite.items.human_labels import HumanLabel, Layout, read_labels
from sway.suite.problems import located

LABELS_ADVICE = {"human_labels": 'Give each label the "id" that its item has in the report.'}


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


class LabelFields(ModelProbe):
    label_layout: ClassVar[Layout]

    human_labels: Annotated[
        list[LocalPath], BeforeValidator(_as_list, json_schema_input_type=str | list[str])
    ] = Field(default_factory=list)
    """A file of people's labels, or several, such as the page of `sway label` saves. They correct
    the judge."""

    _labels: list[HumanLabel] = PrivateAttr(default_factory=list)

    @model_validator(mode="after")
    def _read_labels(self, info: ValidationInfo) -> Self:
        note = LoadContext.of(info).note
        with located():
            self._labels = [
                label
                for name in dict.fromkeys(self.human_labels)
                for label in read_labels(Path(name), self.label_layout, note)
            ]
        return self
