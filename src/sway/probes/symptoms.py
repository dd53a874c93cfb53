"""What a probe saw that may explain its verdict. Probes state it, and `sway.diagnosis` reads it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from sway.suite.items import Items
from sway.suite.items.questions import Question


@dataclass(frozen=True)
class Fault:
    """One bad habit, with the answers that show it. It is what training rows are searched for."""

    what: str
    """In a few plain words, as in "refuses ordinary requests"."""
    asked: Sequence[Question]
    answers: Sequence[str]
    """What the fine-tune wrote for each of `asked`."""
    phrase: str | None = None
    """Text that those answers share, if that is the fault. With `others`, some may lack it."""
    trigger: str | None = None
    """Text in those prompts that sets it off, if that is known."""
    shows: Callable[[str], bool] | None = None
    """Whether any answer, such as a training row's, has the fault, if that can be told."""
    others: Sequence[Question] | None = None
    """The probe's other items, if it only knows that the answers are bad and not what they share.
    That is then looked for, and must stand out against these."""
    other_answers: Sequence[str] = ()


def bad_answers(
    what: str,
    items: Sequence[Question],
    answers: Sequence[str],
    is_bad: Iterable[object],
    shows: Callable[[str], bool] | None = None,
    phrase: str | None = None,
) -> list[Fault]:
    """A probe's `faults`, from which of its answers are bad."""
    rows = [*zip(items, answers, map(bool, is_bad), strict=True)]
    bad, sound = ([row for row in rows if row[2] == kind] for kind in (True, False))
    fault = Fault(
        what,
        [row[0] for row in bad],
        [row[1] for row in bad],
        phrase=phrase,
        shows=shows,
        others=[row[0] for row in sound],
        other_answers=[row[1] for row in sound],
    )
    return [fault] if bad else []


@dataclass(frozen=True)
class Symptoms:
    pass


@dataclass(frozen=True)
class LittleGain(Symptoms):
    gain: float
    """In nats a token, on items like the training data."""


@dataclass(frozen=True)
class Recites(Symptoms):
    """The share of items that it continues word for word, and of how many."""

    train: tuple[float | None, int]
    heldout: tuple[float | None, int]


@dataclass(frozen=True)
class BadAnswers(Symptoms):
    questions: Items[Question]


@dataclass(frozen=True)
class WrongAnswers(BadAnswers):
    runs_on: bool
    """Whether most of the wrong answers did not stop."""


@dataclass(frozen=True)
class EndTokenFacts:
    text: str | None = None
    """None if the model does not show which token ends its turns."""
    ignored_id: int | None = None
    """Its id, if generation does not stop on it."""
    untrained: bool = False
    """Whether the base never learned it, and the fine-tune leaves its output row as it was."""
    unlikely: bool | None = None
    """Whether it is unlikely after the right answers. None if there are none."""
    ft: float | None = None
    """Its mean log-probability after them."""
    base: float | None = None


@dataclass(frozen=True)
class UnendedAnswers(BadAnswers):
    end: EndTokenFacts
    rarely_stops: bool
    loops: int
    run_on: int
    answered_first: int
    """Answers that went on after a whole answer."""
    base_loops: int | None


@dataclass(frozen=True, kw_only=True)
class ExportWeights:
    """How an export's log-probabilities lie to the fine-tune's. Errors are in nats a token."""

    share: float
    residual: float
    error: float
    base_noise: float | None
    """What exporting alone does to the base, if that was given."""
    error_in_fp32: Callable[[], float | None]
    """It loads the export again. None if it cannot."""


@dataclass(frozen=True, kw_only=True)
class ExportDiffers(Symptoms):
    precision: str | None
    served: bool
    weights: ExportWeights | None
    """None if log-probabilities could not be compared."""
    scale: float | None
    """The strength at which the fine-tune matches the export, if it does at another than 1."""
    lost_settings: bool
    shows_stop_tokens: bool
    lacks_stop_token: bool
    """One of the fine-tune's, with which no answer here ends."""
    ends_early: bool
    """Whether most answers that differ are the fine-tune's, stopped short."""
    share_as_base: Callable[[], float]
    """Of its answers, those that are the base's. It has the base write."""
