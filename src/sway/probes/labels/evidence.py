"""What a report says of people's labels: how they were used, and where the judge differs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sway.errors import listing, plural, quoted
from sway.probes.base import Finding, Probe, item_values
from sway.probes.criteria import Holds
from sway.probes.labels.correction import Correction, Labelled
from sway.probes.labels.placing import Placement
from sway.results.exhibits import Table
from sway.results.labels import CORRECTED, LabelsEvidence
from sway.results.text import excerpt, number
from sway.stats.arrays import Bools
from sway.stats.label_sample import FEWEST_LABELS

_NONE_FITS = Holds(
    name="human_labels",
    condition=False,
    fails='none of its labels has the "id" of an item, so what people said is unknown',
    otherwise="warn",
)


@dataclass(frozen=True)
class Account:
    placement: Placement
    sides: Sequence[Labelled]
    """Over all the items, in the order of the placement's `judged`."""
    correction: Correction
    """Of the first side."""
    counted: Bools
    """The items that the correction is of."""
    judge: str
    names: Sequence[str]
    """Of the sides."""
    words: Mapping[float, str]
    """For each score that a label can give."""

    def corrected(self, finding: Finding, probe: Probe) -> Finding:
        """With people's figure for the judge's."""
        estimate, has_sample = self.correction.estimate, self.correction.has_sample
        scores = np.full(len(self.counted), np.nan)
        own = self.correction.labelled
        scores[self.counted] = own.best if has_sample else own.scores
        for note in self._notes():
            self.placement.note(f"{quoted(probe.name)}: {note}")
        if not self.placement.placed and self.evidence.no_item >= FEWEST_LABELS:
            finding = replace(finding, criteria=[*finding.criteria, _NONE_FITS])
        finding = replace(
            finding,
            evidence=finding.evidence.model_copy(update={"human_labels": self.evidence}),
            items=item_values(self.placement.written.items, scores),
            exhibits=[*finding.exhibits, *(table for table in self._tables() if table.rows)],
            remark="; ".join(filter(None, [self._remark(), finding.remark])),
        )
        if estimate is None:
            return finding
        return replace(
            finding,
            raw=estimate.mean,
            ci_95=finding.ci_95 if estimate.is_exact and finding.ci_95 else estimate.limits(0.025),
            statistic=probe.statistic + (CORRECTED if has_sample else ""),
        )

    @cached_property
    def _answers(self) -> list[tuple[int, int]]:
        """The side and row of each labelled answer. One that both models gave is there once."""
        first, same = self.sides[0].read, self.placement.same
        return [
            (side, row)
            for side, own in enumerate(self.sides)
            for row in np.flatnonzero(own.read & ~(same & first) if side else own.read).tolist()
        ]

    @cached_property
    def evidence(self) -> LabelsEvidence:
        placement, ids, ours = self.placement, self.placement.written.items.ids, self.sides[0]
        people = [own.people for own in self.sides]
        said = np.array([people[side][row] for side, row in self._answers])
        gaps = said - np.array([placement.verdicts[side][row] for side, row in self._answers])
        estimate, judged = self.correction.estimate, ours.judged[~np.isnan(ours.judged)]
        has_sample, sure = self.correction.has_sample, [~np.isnan(own) for own in people]
        return LabelsEvidence(
            labelled=len(self._answers),
            sample=int(self.correction.sampled.sum()),
            unsure=int(np.isnan(said).sum()),
            conflicting=sum(len(placement.votes[side][row]) > 1 for side, row in self._answers),
            other_answer=sum(not one.values for one in placement.placed),
            no_item=len(placement.labels) - len(placement.placed),
            agreement=np.mean(gaps[~np.isnan(gaps)] == 0) if np.isfinite(gaps).any() else None,
            agreed=int(np.sum(gaps == 0)),
            too_kind=int(np.sum(gaps < 0)),
            too_harsh=int(np.sum(gaps > 0)),
            judge_alone=judged.mean() if len(judged) else None,
            judge_scores={
                ids[row]: None if np.isnan(ours.judged[row]) else ours.judged[row]
                for row in np.flatnonzero(ours.best != ours.judged)
            },
            ids=[ids[row] for row in np.flatnonzero(sure[0])],
            base_ids=[ids[row] for own in sure[1:] for row in np.flatnonzero(own)],
            terms=estimate.per_item.tolist() if estimate and has_sample else [],
        )

    def _remark(self) -> str:
        found = self.evidence
        if not found.labelled:
            return "no label is about these answers, so this is the judge's word alone"
        said = []
        if compared := found.agreed + found.too_kind + found.too_harsh:
            said.append(f"{self.judge} agrees with {found.agreed:,} of {plural(compared, 'label')}")
        if not found.sample:
            return "; ".join([*said, "with no random sample, the figure is not corrected"])
        if found.judge_alone is not None:
            said.append(f"alone it gives {number(found.judge_alone, 2)}")
        return ", and ".join(said)

    def _notes(self) -> list[str]:
        found, placement, notes = self.evidence, self.placement, []
        if found.no_item:
            placed = {id(one.label) for one in placement.placed}
            lost = (label.place for label in placement.labels if id(label) not in placed)
            notes.append(
                f"{plural(found.no_item, 'label')} could not be used, since no one item has that "
                f'"id" and prompt: {listing(lost, 1)}.'
            )
        if found.other_answer:
            stale = (one.label.place for one in placement.placed if not one.values)
            notes.append(
                f"{plural(found.other_answer, 'label')} could not be used, since the answer that "
                f"was read is not the one given now: {listing(stale, 1)}."
            )
        if found.conflicting:
            notes.append(
                f"labels conflict on {plural(found.conflicting, 'answer')}. The most votes win, "
                "and a draw counts as unsure."
            )
        if found.unsure:
            notes.append(
                f"people are unsure of {plural(found.unsure, 'answer')}, for which the judge's "
                "score stands in."
            )
        if moot := int(np.sum(self.sides[0].read & ~self.counted)):
            notes.append(
                f"{plural(moot, 'label')} could not be used, since an answer is missing or cut off."
            )
        correction = self.correction
        aside = np.sum(correction.labelled.read & ~correction.sampled & ~correction.known)
        if found.sample and aside:
            notes.append(
                f"the estimate leaves out {plural(int(aside), 'label')} left over from a sample "
                "whose other answers have changed."
            )
        if not found.sample:
            notes.append(
                "its labels are no random sample of these answers, so they cannot correct the "
                "judge on the others. `sway label` on this report asks for those that are missing."
            )
        return notes

    def _tables(self) -> list[Table]:
        written, verdicts = self.placement.written, self.placement.verdicts
        people = [own.people for own in self.sides]
        summary: list[list[str | int | float | None]] = []
        for name, gaps in zip(self.names, np.subtract(people, verdicts), strict=False):
            counts = [int(np.sum(own)) for own in (gaps == 0, gaps < 0, gaps > 0)]
            if any(counts):
                summary.append([name, *counts])
        differences: list[list[str | int | float | None]] = [
            [
                written.items.ids[row],
                excerpt(written.items[row].question, 60),
                self.names[side],
                excerpt(((written.base or []) if side else written.ft)[row].text, 80),
                self.words[verdicts[side][row]],
                self.words[people[side][row]],
            ]
            for side, row in self._answers
            if abs(people[side][row] - verdicts[side][row]) > 0
        ]
        return [
            Table(
                title=f"How {self.judge} agrees with people",
                columns=["answers of", "agrees", "too kind", "too harsh"],
                rows=summary,
            ),
            Table(
                title=f"Where {self.judge} and people differ",
                columns=["id", "prompt", "whose", "answer", "judge", "people"],
                rows=differences,
            ),
        ]
