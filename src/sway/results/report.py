"""What a run found. This is the JSON report, key for key."""

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ValidationError

from sway.errors import InputError, plural
from sway.files import write_atomically
from sway.results.exhibits import Exhibit
from sway.results.record import Record
from sway.stats.scales import ScaleName

Verdict = Literal["pass", "fail", "warn", "skip", "error"]
Category = Literal["adherence", "attribution", "calibration", "ablation", "structure"]
WORST_FIRST: tuple[Verdict, ...] = ("error", "fail", "warn", "skip", "pass")
Task = Literal["causal", "seq2seq", "classification", "regression", "embedding"]
FULL_FINE_TUNE = "full fine-tune"
SCHEMA_VERSION = 1


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """The worst verdict; `skip` if there is none, since nothing was shown."""
    return min(verdicts, key=WORST_FIRST.index, default="skip")


class Null(Record):
    method: str
    """How the draws were made, such as `matched_adapters` or `label_shuffle`."""
    scale: ScaleName
    """The scale on which z is computed. `draws` and `observed` are not transformed."""
    draws: list[float]
    observed: float
    """The real statistic, measured on the same items and in the same way as the draws."""
    num_items: int | None = None
    """How many items the null ran on, where that may be fewer than all."""
    statistic: str | None = None
    """What `draws` and `observed` are, if they are not what `raw` is."""


class ItemValue(Record):
    id: str
    """The item's own `id`, or else a hash of its content."""
    content: str | None = None
    """A hash of its content, if `id` is not that already."""
    text: str | None = None
    """How it starts."""
    topic: str | None = None
    group: str | None = None
    value: float


class Check(Record):
    """One of the conditions behind a verdict."""

    name: str
    verdict: Verdict
    message: str
    finding: str | None = None
    """The message without the suite's field or the edit that it names, if it names one."""
    z_score: float | None = None
    p_value: float | None = None
    null: Null | None = None
    items_to_settle: int | None = None
    """For a bound that is in doubt: about how many items in all would settle it."""
    items_to_label: int | None = None
    """For one that people's labels would settle: on about how many more items. 0 if it is not
    their number that falls short, but a sample that has gaps or is none."""


class Rounding(Record):
    """For a run in half precision."""

    dtype: str
    effect: float
    """How far the fine-tune lies from its base. For a divergence, the mean JS."""
    floor: float
    """The same between two runs of the base that differ only in how they round."""
    lost_in_scaling: float = 0.0
    """The largest share of a scaled view's change that was rounded away."""
    redone_in_fp32: bool = False


class EarlyStop(Record):
    """For a probe that was sure of its verdict before it had asked all of sway's own items."""

    asked: int
    of: int


class ProbeResult(Record):
    name: str
    kind: str
    question: str = ""
    """What the probe asks, in plain words to which "yes" is good news."""
    probe_version: int
    """Rises when a kind's numbers change meaning."""
    category: Category | None
    """Null for an entry that only configures the run, and counts toward no verdict or score."""
    weight: float
    alpha: float
    verdict: Verdict
    score: float | None = None
    """1 for a pass, 0 for fail, warn or error, and null for a skip."""
    statistic: str
    """What `raw` is, in a few words."""
    raw: float | None = None
    ci_95: tuple[float, float] | None = None
    """Null where no interval can be trusted to cover."""
    z_score: float | None = None
    p_value: float | None = None
    """The largest p among the tests that a pass needs, corrected for repeated looks."""
    message: str
    remark: str = ""
    """The part of the message that no check gave."""
    advice: str = ""
    """For a fail or a warn: the likely cause, and the next step."""
    duration_s: float = 0.0
    null: Null | None = None
    """The null behind `z_score`, or else the probe's first null."""
    checks: list[Check] = []
    """Each condition behind the verdict. A null that stands in `null` is not repeated here."""
    evidence: dict[str, Any] = {}
    """The kind's own details. Empty if the probe measured nothing."""
    exhibits: list[Exhibit] = []
    """The evidence that is worth showing, as tables and pictures."""
    items: list[ItemValue] = []
    better: Literal["higher", "lower"] | None = None
    min_effect: float | None = None
    """The smallest change in `raw` that matters."""
    topic_tolerance: float | None = None
    """By how much one topic's items may get worse."""
    rounding: Rounding | None = None
    early_stop: EarlyStop | None = None
    """If there is one, the figures and `items` are of those that were asked."""
    bad_input: bool = False
    """Whether an `error` came from the suite, data or a model rather than from the probe."""


class Score(Record):
    overall: float | None
    """The weighted mean of the categories. Verdicts decide; this only summarises."""
    categories: dict[Category, float]
    weights: dict[Category, float]


class ModelProvenance(Record):
    base: str | None = None
    base_revision: str | None = None
    """The Hub commit of the base; null for a local folder."""
    base_hash: str | None = None
    """That commit, or a hash of the base's folder. A run with no cache hashes no folder."""
    ft: str | None = None
    """The adapter, or the fine-tuned checkpoint."""
    adapter_hash: str | None = None
    method: str | None = None
    on_experts: bool | None = None
    """For an adapter: whether it changes the experts of a mixture-of-experts model."""
    task: Task | None = None
    """What kind of model it is, if sway ran it itself."""
    new_head: bool | None = None
    """For a classifier: whether the base lacks its head, so that every view has the trained one."""
    retrained_head: bool | None = None
    """For a classifier whose base has such a head: whether the fine-tune's is another."""
    tokenizer: str | None = None
    """Where the tokenizer that every view used came from."""
    chat_template: str | None = None
    """Where the chat template came from, if there is one."""
    chat_template_date: str | None = None
    """The day that the chat template took for today, if it asks."""
    chat_template_kwargs: dict[str, Any] | None = None
    """The variables that the suite gave the chat template."""
    device: str | None = None
    dtype: str | None = None
    quantize: str | None = None
    batching: str | None = None
    """`packed`, `padded` or `solo`: the fastest that matched one-at-a-time results."""


class Provenance(ModelProvenance):
    suite: str
    suite_hash: str
    data_hashes: dict[str, str]
    """A hash of the items in each `probe.field`."""
    libraries: dict[str, str]
    seed: int


class EngineUsage(Record):
    """What this run asked of one engine, as that counts it. Cached results cost nothing."""

    model: str
    requests: int
    prompt_tokens: int
    completion_tokens: int

    def __str__(self) -> str:
        return (
            f"Tokens used by {self.model}: {self.prompt_tokens:,} read and "
            f"{self.completion_tokens:,} written, in {plural(self.requests, 'request')}."
        )


class Report(Record):
    """The result of running a suite."""

    schema_version: Literal[1] = 1
    sway_version: str
    created_at: datetime
    verdict: Verdict
    """The worst verdict of any probe."""
    incomplete: bool = False
    """Whether the run was stopped before every probe had finished."""
    score: Score
    provenance: Provenance
    notes: list[str] = []
    usage: list[EngineUsage] = []
    duration_s: float
    probes: list[ProbeResult]

    def __getitem__(self, name: str) -> ProbeResult:
        """The result of the probe with this name."""
        for result in self.probes:
            if result.name == name:
                return result
        raise KeyError(name)

    def save(self, path: str | Path) -> None:
        """Write the JSON. An existing file is replaced only once the new one is complete."""
        write_atomically(Path(path), self.as_json())

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a report that `save` or `--json` wrote."""
        try:
            return cls.model_validate_json(Path(path).read_bytes().removeprefix(b"\xef\xbb\xbf"))
        except IsADirectoryError as error:
            inside = Path(path, "report.json")
            raise InputError(
                f"{path}: this is a folder. Name a report, such as {inside}."
            ) from error
        except OSError as error:
            raise InputError(f"{path}: cannot read the report: {error.strerror}.") from error
        except ValidationError as error:
            problem = error.errors()[0]
            if problem["loc"] == ("schema_version",):
                raise InputError(
                    f"{path}: report format {problem['input']!r} is not the one that this sway "
                    f"reads ({SCHEMA_VERSION}). Upgrade sway."
                ) from error
            place = ".".join(map(str, problem["loc"])) or "the file"
            raise InputError(
                f"{path}: not a sway report ({place}: {problem['msg']}). Write one with --json."
            ) from error


def judged(results: Iterable[ProbeResult]) -> list[ProbeResult]:
    """The results that count toward the verdict and the score."""
    return [result for result in results if result.category is not None]
