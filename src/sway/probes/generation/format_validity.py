"""`format_validity`: can a program read what it writes?"""

import json
import warnings
from collections import Counter
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from sway.errors import InputError, first_line, plural, quoted
from sway.probes.advice import TRAIN_MORE
from sway.probes.base import Finding, ProbeContext, item_values
from sway.probes.generation.common import RUNS_ON, GenerationEvidence, GenerationProbe
from sway.probes.generation.transcript import Transcript
from sway.probes.generation.unmeasured import one_text_for_all
from sway.probes.generation.validity import Validator
from sway.probes.symptoms import WrongAnswers, bad_answers
from sway.results.causes import Cause
from sway.results.exhibits import Tag
from sway.results.report import Category
from sway.stats.shares import limits_of_share
from sway.suite import yaml_tree
from sway.suite.context import LoadContext
from sway.suite.items import Items
from sway.suite.items.questions import Question, Questions, as_reference
from sway.suite.items.readers.decoding import read_text
from sway.suite.items.values import typed
from sway.suite.problems import Located
from sway.suite.spec import Share

# Users know the field as `schema`, which is also a method that pydantic has deprecated.
warnings.filterwarnings("ignore", 'Field name "schema" in "FormatValidity"')


def _as_schema(written: Any) -> Any:
    """YAML's unquoted `null` is JSON's, except as the name of a type."""

    def named(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: named(inner, name) for name, inner in value.items()}
        if isinstance(value, list):
            return [named(inner, key) for inner in value]
        return "null" if value is None and key == "type" else value

    return named(typed(written))


def _read_schema(given: dict[str, Any] | str, info: ValidationInfo) -> Any:
    if isinstance(given, dict):
        return _as_schema(given)
    context = LoadContext.of(info)
    try:
        path = None if given.lstrip().startswith("{") else context.existing(given)
        text = read_text(path, context.note) if path else given
        is_json = text.lstrip().startswith("{") and (path is None or path.suffix.lower() == ".json")
        return json.loads(text) if is_json else _as_schema(yaml_tree.parse(text, str(path)))
    except InputError as error:
        raise Located(*error.problems) from None
    except json.JSONDecodeError as error:
        raise ValueError(f"this is not valid JSON: {first_line(error)}. Correct it.") from None


class FormatValidityEvidence(GenerationEvidence):
    valid: int
    base_valid_share: float | None
    faults: dict[str, int]
    """How many answers are invalid for each reason."""
    unfinished: int
    """Invalid answers that looped or were cut off."""
    cause: Cause | None = None
    """The likely reason for a fail, where the items have right answers and one was found."""


class FormatValidity(GenerationProbe):
    """Can a program read its answers? Nothing is mended before it is parsed."""

    category: ClassVar[Category] = "adherence"
    evidence_type: ClassVar = FormatValidityEvidence
    statistic: ClassVar = "share of answers that are valid"
    version: ClassVar = 2
    advice: ClassVar = {
        "": 'Read the invalid answers. If they were cut off, raise "max_new_tokens"; if '
        f"not, it has not learned the format well enough. {TRAIN_MORE}",
    }

    kind: Literal["format_validity"] = "format_validity"
    prompts: Questions
    """Items to answer."""
    schema: Annotated[dict[str, Any] | str, AfterValidator(_read_schema)] | None = None  # type: ignore[assignment]
    """A JSON Schema that each answer must meet, or the file that holds it. It fetches nothing."""
    regex: str | None = None
    """A pattern that each whole answer must match."""
    format: Literal["json"] | None = None
    """`json`: each answer must be JSON, of any shape."""
    assert_valid_gte: Share = 0.95
    """The least share of answers that are valid."""
    min_effect: float = Field(0.01, ge=0)
    """The smallest change in that share between two runs that matters."""

    @property
    def questions(self) -> Items[Question]:
        return self.prompts

    @property
    def topic_tolerance(self) -> float:
        return round(1 - self.assert_valid_gte, 12)

    @cached_property
    def _validator(self) -> Validator:
        return Validator(schema=self.schema, regex=self.regex, json=self.format == "json")

    @model_validator(mode="after")
    def _has_a_format(self) -> Self:
        if self.schema is None and self.regex is None and self.format is None:
            raise ValueError(
                'it does not say what is valid. Add "schema", "regex" or "format: json".'
            )
        assert self._validator  # which refuses a bad schema or pattern
        return self

    def _in_the_format(self, context: ProbeContext) -> list[int]:
        """The rows to judge. A chat may ask back, or call a tool, before it gives its result."""

        def wants_it(item: Question) -> bool:
            valid = (self._validator.fault(text) is None for text in item.target.references)
            return not item.target.references or (not item.target.calls and any(valid))

        turns = enumerate(zip(self.prompts, self.chats.is_last, strict=True))
        rows = [row for row, (item, last) in turns if last or wants_it(item)]
        if others := len(self.prompts) - len(rows):
            context.events.note(
                f"{quoted(self.name)} leaves out {plural(others, 'earlier turn')} whose right "
                "answer is a call, or is not in the format itself."
            )
        return rows

    def assess(self, context: ProbeContext) -> Finding:
        rows = self._in_the_format(context)
        written, units = self.transcript(context), self.units[rows]
        written = Transcript(
            self.prompts.take(rows),
            [written.ft[row] for row in rows],
            written.base and [written.base[row] for row in rows],
        )
        faults = [self._validator.fault(answer.text) for answer in written.ft]
        valid = np.array([fault is None for fault in faults], float)
        before = [self._validator.fault(answer.text) is None for answer in written.base or ()]
        evidence = FormatValidityEvidence(
            **self.common_evidence(context, written),
            valid=valid.sum(),
            base_valid_share=np.mean(before) if before else None,
            faults=dict(Counter(fault[0] for fault in faults if fault).most_common()),
            unfinished=sum(
                a.finish != "stop" for a, f in zip(written.ft, faults, strict=True) if f
            ),
        )
        tags: list[list[Tag]] = [["invalid"] if fault else [] for fault in faults]
        for own, was, now in zip(tags, before, valid, strict=False):
            own += ["broken"] if was > now else ["fixed"] if now > was else []
        reasons = [f"{reason}: {count:,}" for reason, count in evidence.faults.items()]
        reasons += [f"{evidence.unfinished:,} of those did not stop"] if evidence.unfinished else []
        invalid = np.full(len(self.prompts), np.nan)
        invalid[rows] = 1 - valid
        what, limit = "the share of invalid answers", self.topic_tolerance
        criteria = [self.share_within("assert_valid_gte", what, invalid, limit)]
        if before:
            was_valid = np.array(before, float)
            criteria.append(self.no_topic_worse(written.items, units, valid, was_valid, "valid"))
        runs_on = bool(evidence.unfinished > np.sum(valid < 1) / 2)
        return Finding(
            raw=valid.mean(),
            ci_95=limits_of_share(valid, units, 0.025),
            criteria=criteria,
            remark=f"{evidence.valid:,} of {plural(len(valid), 'answer')} are valid"
            + (f" ({'; '.join(reasons)})" if reasons else ""),
            advice=RUNS_ON if runs_on else "",
            symptoms=WrongAnswers(written.items, runs_on),
            faults=bad_answers(
                "breaks the format",
                written.items,
                [answer.text for answer in written.ft],
                faults,
                lambda text: self._validator.fault(as_reference(text)) is not None,
            ),
            unmeasured=one_text_for_all(written),
            evidence=evidence,
            items=item_values(written.items, valid),
            exhibits=[written.examples(tags, [": ".join(f or ()) for f in faults], ("invalid",))],
            artifacts=written.artifacts(valid),
        )
