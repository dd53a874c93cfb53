"""What a scorer is given, and what it must answer."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from sway.events import Events
from sway.models.entailment import EntailmentModel
from sway.models.judge import JudgeModel
from sway.suite.items.chat import Message
from sway.suite.items.questions import Target
from sway.suite.mapping import Spec

Cost = Literal["text", "program", "model"]
"""What scoring one sample takes: comparing texts, running a program, or running a model."""


@dataclass(frozen=True, slots=True)
class Sample:
    """One item, and one answer to it."""

    conversation: tuple[Message, ...]
    """All that the model was given. A plain prompt is one turn of the user's."""
    target: Target
    columns: Mapping[str, Any]
    """The item's fields, and every other column of its file."""
    answer: str
    """What the model wrote, without its thinking."""

    @property
    def question(self) -> str:
        """The last thing that the model was told."""
        return self.conversation[-1].plain if self.conversation else ""

    @property
    def references(self) -> tuple[str, ...]:
        return self.target.references

    def answered(self, answer: str) -> "Sample":
        return Sample(self.conversation, self.target, self.columns, answer)


@dataclass(frozen=True, slots=True)
class Score:
    value: float | None
    """From 0 to 1. None abstains: the answer then counts as neither right nor wrong."""
    answer: str | None = None
    """The short answer that was read from the text, such as a label or a number."""
    reason: str = ""
    """Why, in words that the report shows beside the answer."""
    stage: str | None = None
    """The first of the scorer's `stages` that the answer fails."""
    only_form: bool = False
    """The answer is wrong, and would be right but for its form, such as a code fence round it."""
    false_claim: str | None = None
    """The answer's own sentence that makes it wrong, if one does. An omission has none."""

    @staticmethod
    def best(scores: Iterable["Score"]) -> "Score":
        """Of those against several references. An answer is wrong only if all say so."""
        return max(scores, key=lambda score: 0.5 if score.value is None else score.value)


class ScorerContext(Protocol):
    """The tools that a scorer may use."""

    events: Events

    def embed(self, texts: Sequence[str], model: str) -> NDArray[np.float32]: ...

    def entailment(self, model: str) -> EntailmentModel: ...

    @property
    def judge(self) -> JudgeModel:
        """The suite's judge, for a scorer that `asks_the_judge`."""


class ScorerOptions(Spec):
    """What a suite may write beside a scorer's name, as in `match: {name: NAME, OPTION: VALUE}`."""


class Scorer(ABC):
    """A way to score answers. Register it in the `sway.matches` entry-point group."""

    Options: ClassVar[type[ScorerOptions]] = ScorerOptions
    cost: ClassVar[Cost] = "text"
    """The dearer it is, the fewer shuffles and nulls it is given. All but `text` are cached."""
    graded: ClassVar[bool] = False
    """Scores lie anywhere from 0 to 1. Otherwise each is 0 or 1."""
    stages: ClassVar[tuple[str, ...]] = ()
    """The steps that a right answer passes, in order."""
    needs_references: ClassVar[bool] = True
    reads_columns: ClassVar[bool] = True
    """It may look at a file's other columns, which are then not reported as unused."""
    reads_all: ClassVar[bool] = False
    """It compares the whole text, so writing on cannot mend an answer that starts wrongly."""
    expects_form: ClassVar[bool] = False
    """A text from which `read` gets nothing is in the wrong form, such as prose for JSON."""
    falls_back_on_text: ClassVar[bool] = False
    """A reference with a `fault` can still be compared as text, which will do under `auto`."""
    often_abstains: ClassVar[bool] = False
    """It knows a right answer only if that is much like the reference."""
    asks_the_judge: ClassVar[bool] = False
    """It uses `context.judge`, so the suite must name one."""
    batch_size: ClassVar[int] = 64
    """Of a dear scorer's samples. A killed run loses no more scores than this."""

    context: ScorerContext
    """Set before the first batch, and not while a suite is only being checked."""

    def __init__(self, items: Sequence[Sample], options: Any = None) -> None:
        """`items` have no answers yet. A scorer may learn from them what the labels are."""
        self.items = items
        self.options: Any = options or self.Options()

    @abstractmethod
    def score_batch(self, samples: Sequence[Sample]) -> Sequence[Score]:
        """One score for each sample. An answer may come with another item than its own."""

    def fault(self, item: Sample) -> str | None:
        """Why this item cannot be scored this way, and the fix."""
        return None

    @property
    def code_to_run(self) -> str | None:
        """Code from the suite or the model that it runs, which needs `--allow-code`."""
        return None

    def prepare(self) -> None:  # noqa: B027 - most have nothing to do
        """Called as a run starts, before any model loads. Raises InputError if it cannot work."""

    def right_answer(self, item: Sample) -> str | None:
        """One that is known to be right, from which controls are made for a `model` scorer."""
        return next(iter(item.references), None)

    def follows_references(self) -> bool:
        """Whether an answer is right only for its own item, as a reference is. If not, as with
        politeness, neither shuffles nor a changed reference say anything about it."""
        return True

    def contrary(self) -> "Scorer | None":
        """One that asks the opposite, to test a `model` scorer that follows no references."""
        return None

    def is_repeatable(self) -> bool:
        """Whether its `identity` is known, so that its scores may be kept for another run."""
        return True

    def read(self, text: str) -> str | None:
        """The short answer in an output or a reference, for the table of confusions."""
        return None

    def files(self, item: Sample) -> Sequence[Path]:
        """Those that an item's score depends on, so that editing one is noticed."""
        return ()

    def identity(self) -> object:
        """What else its scores depend on, such as its model's hash. It goes into cache keys."""
        return None
