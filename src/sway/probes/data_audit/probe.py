"""`data_audit`: faults in the training data, found before or without training."""

from dataclasses import replace
from typing import ClassVar, Literal, Self

from pydantic import Field, PrivateAttr, ValidationInfo, model_validator

from sway.audit.checks.label_noise import FEWEST_ROWS
from sway.audit.findings import Kind
from sway.audit.rows import TrainingRows
from sway.audit.run import Audit, Settings, run_audit
from sway.errors import listing, plural
from sway.models.embeddings import DEFAULT_ENCODER
from sway.models.entailment import DEFAULT_ENTAILMENT_MODEL
from sway.models.locating import alone
from sway.probes.base import Finding, Probe, ProbeContext
from sway.probes.criteria import Holds
from sway.probes.data_audit.evidence import DataAuditEvidence, finding_of, flagged_csv, tables
from sway.suite.context import LoadContext, PathOrHubId
from sway.suite.models import Models

_SAMPLE_SIZES: dict[Kind, str] = {"label_noise": "max_embedded", "unsupported": "max_grounded"}


class DataAudit(Probe):
    """Is the training data sound, and is the held-out data really held out?

    It needs no trained model. Only a fault that makes results untrustworthy, or that clearly harms
    training, fails. The others are listed.
    """

    category: ClassVar = "calibration"
    evidence_type: ClassVar = DataAuditEvidence
    idle: ClassVar = ("alpha", "assert_z_gte")
    inherits: ClassVar = ("train",)
    advice: ClassVar = {
        "": "Mend the rows that are listed, or drop them with `sway audit --clean`."
    }
    saves_its_result: ClassVar = False

    train: TrainingRows
    """The rows to train on, in any layout. All are read, and a bad one is counted. Defaults to the
    suite's."""
    heldout: TrainingRows | None = None
    """The items that the model will be judged on, to look for leaks and for gaps in training."""
    max_length: int | None = Field(None, ge=1)
    """The most tokens of a row that the trainer keeps. Unset: the context of `tokenizer`."""
    tokenizer: PathOrHubId | None = None
    """The model whose tokenizer and chat template count the tokens. Unset: the suite's, if there is
    a `max_length`. No weights are loaded."""
    accept: list[Kind] = []
    """Kinds of finding that are meant to be there. They are listed, and stop nothing."""
    use_models: bool = True
    """Set to false to leave out the checks that run a sentence encoder or an entailment model."""
    embedding_model: PathOrHubId = DEFAULT_ENCODER
    """The sentence encoder that finds similar prompts, for `label_noise` and `shortcut`."""
    entailment_model: PathOrHubId = DEFAULT_ENTAILMENT_MODEL
    """The model behind `grounded`, for `unsupported`."""
    max_embedded: int = Field(20_000, ge=FEWEST_ROWS)
    """`label_noise` reads a random sample of at most so many rows."""
    max_grounded: int = Field(100, ge=1)
    """`unsupported` reads a random sample of at most so many rows."""

    _audit: Audit | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _can_count_tokens(self, info: ValidationInfo) -> Self:
        models = LoadContext.of(info).models
        has_files = models and (models.base or models.adapter or models.checkpoint)
        if self.max_length and not (self.tokenizer or has_files):
            raise ValueError(
                '"max_length" is in tokens, and there is no model to count them. Name one as '
                '"tokenizer", or pass --base to `sway audit`.'
            )
        return self

    @property
    def statistic(self) -> str:
        return "share of training rows to drop"

    @property
    def better(self) -> Literal["lower"]:
        return "lower"

    @property
    def to_read_the_model(self) -> str:
        return "To count tokens with it, pass it as --tokenizer"

    @property
    def audit(self) -> Audit | None:
        """With every flagged row, which the report has no room for. None until it has run."""
        return self._audit

    def assess(self, context: ProbeContext) -> Finding:
        settings = Settings(
            seed=context.seed,
            embedding_model=self.embedding_model if self.use_models else None,
            entailment_model=self.entailment_model if self.use_models else None,
            max_embedded=self.max_embedded,
            max_grounded=self.max_grounded,
            tokenizer=self._counting_model(context.models),
            max_length=self.max_length,
            accept=self.accept,
        )
        audit = self._audit = run_audit(self.train, self.heldout, settings, context)
        for kind, size in audit.sampled.items():
            context.events.note(
                f"{kind} read a random sample of {plural(size, 'row')}. For more, raise "
                f'"{_SAMPLE_SIZES[kind]}".'
            )
        for kind in audit.unable:
            context.events.note(f"{kind} was not looked for, since {audit.not_checked[kind]}.")
        remarks = [f"not looked for: {listing(audit.unable)}"] if audit.unable else []
        if not any(self.train.answers) and (self.train.other_columns or not self.train.plain_texts):
            remarks.append(_no_answers(self.train))
        rows = len(self.train) + len(self.train.bad)
        stopping = [found for found in audit.flags if found.stops_gate]
        listed = (
            f"{plural(len(audit.flags), 'finding')} to look at" if audit.flags else "no finding"
        )
        sound = Holds(
            name="findings",
            condition=True,
            holds=f"nothing in {plural(rows, 'training row')} stops the gate: {listed}",
            fails="",
        )
        return Finding(
            raw=len(audit.to_drop) / rows,
            criteria=[Holds(name=f.kind, condition=False, fails=f.message) for f in stopping]
            or [sound],
            remark="; ".join(remarks),
            advice=" ".join(dict.fromkeys(found.next_step for found in stopping)),
            evidence=DataAuditEvidence(
                rows=rows,
                heldout_rows=None
                if self.heldout is None
                else len(self.heldout) + len(self.heldout.bad),
                findings=[*map(finding_of, audit.flags)],
                not_checked={str(kind): why for kind, why in audit.not_checked.items()},
                sampled={str(kind): size for kind, size in audit.sampled.items()},
            ),
            exhibits=[*tables(audit)],
            artifacts={"flagged.csv": lambda path: path.write_text(flagged_csv(audit), "utf-8")},
        )

    def _counting_model(self, models: Models) -> Models | None:
        if self.tokenizer:
            return replace(alone(self.tokenizer, None, models.options), options=models.options)
        return models if self.max_length else None


def _no_answers(train: TrainingRows) -> str:
    said = "no row has an answer, so only the prompts were checked"
    if not train.other_columns:
        return said
    return (
        f"{said}. If one of the columns {listing(train.other_columns, 8)} holds the answers, pass "
        "--column completion=NAME, or in a suite write {path: FILE, columns: {completion: NAME}}"
    )
