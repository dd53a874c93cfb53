"""What `linear_head` reports."""

from typing import Any, Literal

from sway.models.requests import Pooling
from sway.probes.base import Evidence
from sway.results.record import Record

Recommendation = Literal["linear head sufficient", "need more data", "representation inadequate"]


class GridPoint(Record):
    c: float
    mean_accuracy: float
    mean_macro_f1: float
    std_accuracy: float
    """The population standard deviation over folds."""
    std_macro_f1: float
    fold_accuracy: list[float]
    fold_macro_f1: list[float]


class ClassScore(Record):
    precision: float
    recall: float
    f1: float
    support: int


class ConfidenceBin(Record):
    low: float
    high: float
    count: int
    confidence: float
    accuracy: float


class Abstention(Record):
    """Answering only when the top confidence is at least `threshold`."""

    threshold: float
    accepted: int
    coverage: float
    accuracy: float | None
    macro_f1: float | None
    guard_false_positives: int | None


class GuardPoint(Record):
    """Giving the next-best class for a guard prediction under `threshold`."""

    threshold: float
    precision: float | None
    recall: float | None
    false_positives: int
    cases: list[str]
    """The ids of those false positives."""


class GuardCase(Record):
    id: str
    text: str
    label: str
    confidence: float
    tags: list[str]


class TagScore(Record):
    count: int
    accuracy: float
    guard_false_positives: int | None


class Comparison(Record):
    """The head against another system, on the rows for which that one has a prediction."""

    count: int
    accuracy: float
    """The other system's."""
    head_accuracy: float
    fixed: list[str]
    """The ids of the rows that only the head gets right."""
    broken: list[str]
    both_wrong: list[str]
    guard_repaired: list[str] | None
    """The ids of the guard false positives that only the other system makes."""
    guard_new: list[str] | None
    guard_shared: list[str] | None
    mcnemar_p: float
    """Exact and two-sided. It takes rows as independent."""
    grouped_p: float
    """The same test with one vote for each group: the one to trust when rows are grouped."""


class Metrics(Record):
    """Scores of one set of predictions."""

    num_examples: int
    classes: list[str]
    accuracy: float
    macro_f1: float
    macro_f1_ci_95: tuple[float, float] | None
    majority_accuracy: float
    """What always giving the commonest class would score."""
    per_class: dict[str, ClassScore]
    confusion_matrix: list[list[int]]
    """A row for each true class and a column for each predicted one, in the order of `classes`."""
    ece: float
    brier: float
    log_loss: float
    reliability: list[ConfidenceBin]
    abstention: list[Abstention]
    guard_false_positives: int | None
    guard_false_rate: float | None
    """Over all rows."""
    guard_cases: list[GuardCase]
    """Every guard false positive, the most confident first."""
    guard_sweep: list[GuardPoint]
    by_tag: dict[str, TagScore]
    baseline: Comparison | None


class HeadSize(Record):
    """The head fitted at `best_c` on every row that is not held out."""

    file: str
    """Its name among the artifacts."""
    parameters: int
    size_bytes: int
    """Of the parameters, in single precision."""
    multiply_adds: int
    """For one prediction, without the encoder's."""


class AtBestC(Record):
    """Out of fold with every fold at `best_c`, so on the saved head's scale of confidence."""

    ece: float
    abstention: list[Abstention]
    guard_sweep: list[GuardPoint]


class Evaluation(Metrics):
    """One cross-validation. The scores are out of fold, with C chosen in each training fold."""

    num_groups: int
    """Independent units: rows that share a group or a text are one."""
    fold_sizes: list[int]
    by_c: list[GridPoint]
    best_c: float
    fold_c: list[float]
    """The C that each training fold chose."""
    at_best_c: AtBestC
    missing_from_training: list[str]
    """Classes whose rows all lie in one fold, so that the head which scores them never saw one."""
    head: HeadSize
    holdout: Metrics | None


class Embedding(Record):
    """Where the features came from."""

    source: Literal["column", "encoder", "language_model", "fine_tuned_encoder"]
    dimensions: int
    normalize: bool
    model: str | None = None
    revision: str | None = None
    """The encoder's Hub commit, or a hash of its folder."""
    input_template: str | None = None
    view: Literal["base", "ft"] | None = None
    layer: int | None = None
    pooling: Pooling | None = None
    meta: dict[str, Any] = {}
    """What the data file says about itself."""


class Rival(Evaluation):
    versus: Comparison
    """The first encoder's head against this one's: `fixed` rows are right only with the first."""
    p_value: float
    """Two-sided, that they are equally accurate: by group, and corrected for the other rivals."""


class LinearHeadEvidence(Evaluation, Evidence):
    recommendation: Recommendation | None = None
    recommendation_reason: str = ""
    guard_class: str | None
    embedding: Embedding
    subsets: dict[str, Evaluation]
    skipped_subsets: dict[str, str]
    """Subsets with too little data to fit, and what each needs."""
    base: Evaluation | None
    """The base's features on the same folds, when the fine-tune's are judged."""
    versus_base: Comparison | None
    groups_spanning_folds: int
    texts_spanning_folds: int
    num_holdout: int
    holdout_overlap: int
    """Holdout rows that share a group or a text with a fitted row."""
    null_c: float = 1.0
    """The C that the null's heads had most often."""
    null_chooses_c: bool = False
    """Whether each draw of the null chose C anew, or kept `fold_c`."""
    guard_threshold: float | None = None
    encoders: dict[str, Rival] = {}
    """Each `embedding_model` after the first, on the same folds."""
    fits: int = 0
    unconverged_fits: int = 0
    labels: list[int]
    """Each item's true class, as an index into `classes`."""
    predictions: list[int]
    confidences: list[float]
    folds: list[int]
