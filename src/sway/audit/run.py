"""Every check, in turn. One that cannot run leaves the others' findings standing."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from sway.audit.checks import malformed
from sway.audit.checks.conflicts import conflicts
from sway.audit.checks.cuts import broken_off
from sway.audit.checks.duplicates import duplicates
from sway.audit.checks.heldout import coverage, leaks
from sway.audit.checks.label_noise import label_noise
from sway.audit.checks.lengths import too_long
from sway.audit.checks.shortcuts import shortcuts
from sway.audit.checks.stock_text import stock_text
from sway.audit.checks.unsupported import rows_with_sources, unsupported
from sway.audit.corpus import Corpus
from sway.audit.findings import Flag, Kind, NotChecked, lines_of
from sway.audit.rows import TrainingRows
from sway.errors import InputError
from sway.models.stamps import FilesChanged
from sway.scorers.scoring import ScoringContext
from sway.stats.arrays import Ints
from sway.suite.models import Models

_OFF = "no model was to be run"


@dataclass(frozen=True, kw_only=True)
class Settings:
    seed: int
    embedding_model: str | None
    """None: the checks that need it are left out. So too for `entailment_model`."""
    entailment_model: str | None
    max_embedded: int
    max_grounded: int
    tokenizer: Models | None
    max_length: int | None
    accept: Collection[Kind]


@dataclass
class Audit:
    train: TrainingRows
    flags: list[Flag] = field(default_factory=list)
    not_checked: dict[Kind, str] = field(default_factory=dict)
    """The kinds that could not be looked for, each with why."""
    unable: list[Kind] = field(default_factory=list)
    """Those of them that apply to this data, but whose model did not run."""
    sampled: dict[Kind, int] = field(default_factory=dict)
    """How many rows a model read, if not all."""

    @property
    def to_drop(self) -> Ints:
        return np.unique(np.concatenate([np.empty(0, np.intp), *(f.to_drop for f in self.flags)]))


def run_audit(
    train: TrainingRows, heldout: TrainingRows | None, settings: Settings, context: ScoringContext
) -> Audit:
    """Its flags come in order: those that stop the gate, other faults, and then hints."""
    corpus, audit, events = Corpus(train, settings.seed), Audit(train), context.events
    steps: list[Iterable[Flag]] = [
        malformed.unreadable(train),
        malformed.empty_turns(corpus),
        malformed.non_answers(corpus),
        malformed.invalid_json(corpus),
        broken_off(corpus),
        duplicates(corpus),
        conflicts(corpus),
        stock_text(corpus),
    ]
    if heldout is None:
        audit.not_checked |= dict.fromkeys(("leak", "coverage"), "no held-out items were given")
    else:
        steps += [leaks(corpus, heldout), coverage(corpus, heldout)]
        steps.append(malformed.unreadable(heldout, is_training=False))
    if settings.tokenizer:
        steps.insert(0, too_long(corpus, settings.tokenizer, settings.max_length, events))
    with events.task(f"checking {len(train):,} rows", len(steps)) as advance:
        for step in steps:
            audit.flags += step
            advance()

    checks = _ModelChecks(audit, corpus, settings, context)
    checks.attempt("label_noise", checks.label_noise)
    checks.attempt("shortcut", checks.shortcuts)
    checks.attempt("unsupported", checks.unsupported)
    audit.flags = [_settled(one, corpus, settings.accept) for one in audit.flags]
    audit.flags.sort(key=lambda one: (not one.stops_gate, not len(one.to_drop), -len(one.lines)))
    return audit


def _settled(found: Flag, corpus: Corpus, accept: Collection[Kind]) -> Flag:
    """A row that is dropped takes its copies with it."""
    if found.kind in accept:
        return replace(found, stops_gate=False, to_drop=found.to_drop[:0])
    copies = np.isin(lines_of(corpus.rows, corpus.first_copy), found.to_drop)
    return replace(
        found, to_drop=np.union1d(found.to_drop, lines_of(corpus.rows, np.flatnonzero(copies)))
    )


@dataclass
class _ModelChecks:
    audit: Audit
    corpus: Corpus
    settings: Settings
    context: ScoringContext

    def attempt(self, kind: Kind, check: Callable[[], Iterable[Flag]]) -> None:
        try:
            self.audit.flags += check()
        except NotChecked as reason:
            self.audit.not_checked[kind] = str(reason)
        except FilesChanged:
            raise
        except InputError as error:
            self.audit.not_checked[kind] = f"its model could not be run: {error}".rstrip(".")
            self.audit.unable.append(kind)
        if kind in self.audit.not_checked:
            self.audit.sampled.pop(kind, None)

    def _needed(self, kind: Kind, model: str | None) -> str:
        if model is None:
            self.audit.unable.append(kind)
            raise NotChecked(_OFF)
        return model

    def _holding(self, flags: Iterable[Flag]) -> Ints:
        """For each row, the first of these flags that lists it, or -1."""
        first = np.full(len(self.corpus), -1)
        for number, one in reversed([*enumerate(flags)]):
            first[np.isin(self.corpus.rows.lines, one.lines)] = number
        return first

    def label_noise(self) -> Iterator[Flag]:
        corpus, most = self.corpus, self.settings.max_embedded
        if not (labels := corpus.labels):
            raise NotChecked("the answers are not labels")
        model = self._needed("label_noise", self.settings.embedding_model)
        spoilt = (f for f in self.audit.flags if f.kind == "stock_text" and f.stops_gate)
        is_usable = (labels.codes >= 0) & (self._holding(spoilt) < 0)
        usable = corpus.distinct[is_usable[corpus.distinct]]
        if len(usable) > most:
            self.audit.sampled["label_noise"] = most
        yield from label_noise(
            corpus, labels, usable, partial(self.context.embed, model=model), most
        )

    def shortcuts(self) -> Sequence[Flag]:
        """To a label; or in free text, to a refusal or other stock text, as a backdoor is."""
        corpus, searches = self.corpus, []
        stock = [one for one in self.audit.flags if one.kind == "stock_text"]
        if labels := corpus.labels:
            searches.append(partial(shortcuts, corpus, labels.names, labels.codes))
        elif stock and any(corpus.rows.answers):
            names = [one.phrase or "" for one in stock]
            is_meant = "stock_text" in self.settings.accept
            harmless = [n for n, one in enumerate(stock) if is_meant or not one.stops_gate]
            holding = self._holding(stock)
            searches.append(partial(shortcuts, corpus, names, holding, harmless=harmless))
        if not labels and (some := corpus.labels_in_a_mix):
            spoilt = self._holding(one for one in stock if one.stops_gate)
            is_labelled = (some.codes >= 0) & (spoilt < 0)
            if len(among := corpus.distinct[is_labelled[corpus.distinct]]):
                searches.append(partial(shortcuts, corpus, some.names, some.codes, among=among))
        if not searches:
            raise NotChecked("the answers are neither labels nor stock text")
        model = self.settings.embedding_model
        if model and "label_noise" not in self.audit.unable:
            try:
                embed = partial(self.context.embed, model=model)
                return [found for search in searches for found in search(embed)]
            except InputError as error:
                self.context.events.note(f"Shortcuts were judged by their form alone: {error}")
        return [found for search in searches for found in search(None)]

    def unsupported(self) -> Iterator[Flag]:
        indices = rows_with_sources(self.corpus, self.settings.max_grounded)
        model = self._needed("unsupported", self.settings.entailment_model)
        if len(indices) < len(self.corpus.distinct):
            self.audit.sampled["unsupported"] = len(indices)
        yield from unsupported(self.corpus, indices, self.context, model)
