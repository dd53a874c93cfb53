"""Files of labels, laid beside a judge's scores: each item's label, and how it was drawn."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from sway.errors import quoted
from sway.probes.base import rows_by_topic
from sway.probes.generation.transcript import Transcript
from sway.probes.labels.correction import Checked, Labelled
from sway.probes.labels.matching import Matcher, Placed, plain
from sway.stats.arrays import Bools, Floats, Ints
from sway.stats.intervals import MIN_UNITS_FOR_INTERVAL
from sway.stats.label_sample import FEWEST_LABELS, labelling_order, lopsided_in
from sway.suite.items.human_labels import HumanLabel


def as_verdicts(scores: Floats, *, ties: bool = False) -> Floats:
    """A graded score of a half or more is taken for right, as it is on a judge's controls."""
    return scores if ties else np.floor(scores + 1 / 2)


@dataclass(frozen=True)
class Placement:
    labels: Sequence[HumanLabel]
    written: Transcript
    judged: Sequence[Floats]
    """The judge's scores of the fine-tune's answers and of any base's, or else of the pairs."""
    units: Ints
    note: Callable[[str], None]
    ask_judge: Callable[[Sequence[Placed]], Floats]
    """For its scores of the answers that those labels quote."""

    @cached_property
    def placed(self) -> list[Placed]:
        return [one for one in map(Matcher(self.written).place, self.labels) if one]

    @cached_property
    def verdicts(self) -> list[Floats]:
        of_pairs = len(self.labels[0].answers) > 1
        return [as_verdicts(scores, ties=of_pairs) for scores in self.judged]

    def outdated(self) -> Checked:
        """Labels on answers that are no longer given still show how far to trust the judge."""
        stale = [one for one in self.placed if not one.values and one.label.value is not None]
        said = np.array([one.label.value for one in stale], float)
        return self.ask_judge(stale) if stale else said, said

    @cached_property
    def same(self) -> Bools:
        """Where both models gave one answer."""
        if self.written.base is None:
            return self._rows([])
        pairs = zip(self.written.ft, self.written.base, strict=True)
        return np.array([plain(ours.text) == plain(theirs.text) for ours, theirs in pairs])

    @cached_property
    def votes(self) -> list[dict[int, Counter[float]]]:
        """For each side, by row. A row whose labels are all unsure has no votes."""
        votes: list[dict[int, Counter[float]]] = [defaultdict(Counter) for _ in self.judged]
        for one in self.placed:
            for side, value in one.values.items():
                votes[side][one.row].update([] if value is None else [value])
        return votes

    def labelled(self, side: int) -> Labelled:
        """Where labels conflict, the most votes win, and a draw is unsure."""
        judged, people = self.judged[side], np.full(len(self.units), np.nan)
        for row, votes in self.votes[side].items():
            commonest = [value for value in votes if votes[value] == max(votes.values())]
            if len(commonest) == 1:
                people[row] = commonest[0]
        guess, unknown = np.nan_to_num(judged, nan=1 / 2), np.isnan(people)
        random, picked = self._drawn(side, people)
        return Labelled(
            judged=judged,
            guess=guess,
            best=np.where(unknown, guess, people),
            low=np.where(unknown, 0, people),
            high=np.where(unknown, 1, people),
            read=self._rows(self.votes[side]),
            paged=self._rows(one.row for one in self.placed if one.label.drawn == "page"),
            random=random,
            picked=picked,
            evident=self._rows([]),
            units=self.units,
            order=self._order,
        )

    def _drawn(self, side: int, people: Floats) -> tuple[Bools, Bools]:
        """The items that a file drew at random, and those that one picked."""
        batches = defaultdict(list)
        for one in self.placed:
            if one.label.drawn != "page":
                batches[one.label.file, one.label.drawn].append(one)
        random, picked = self._rows([]), self._rows([])
        for (file, drawn), batch in batches.items():
            fitting = self._rows(one.row for one in batch if side in one.values)
            # The answers that did not change are no random part of those that were drawn.
            is_current = all(one.values for one in batch)
            chosen = fitting if is_current else self._rows(one.row for one in batch)
            if drawn is None and chosen.sum() >= FEWEST_LABELS:
                why = self._why_not_random(chosen, side, np.where(fitting, people, np.nan))
                drawn = "picked" if why else "random"
                if why and (side == 0 or not self.same[chosen].all()):
                    self.note(
                        f"{Path(file).name} is not taken for a random sample, since {why}. If it "
                        'is one, add a column "drawn" that says "random".'
                    )
            if drawn == "random":
                random |= chosen
            else:
                picked |= fitting
        return random, picked

    def _why_not_random(self, chosen: Bools, side: int, people: Floats) -> str | None:
        if trait := lopsided_in(chosen, self._traits, self.units):
            return f"it has far more or fewer {trait} than chance would give it"
        verdicts = self.verdicts[side]
        compared = ~np.isnan(people - verdicts)
        if chosen.all() or not compared.any() or (people == verdicts).any():
            return None
        # A judge that says the same of every answer may well be wrong about all of them.
        if np.nanstd(verdicts) or compared.sum() < MIN_UNITS_FOR_INTERVAL:
            return "every label in it contradicts the judge, as a list of corrections does"
        return None

    @cached_property
    def _traits(self) -> dict[str, Bools]:
        """What a person might go by in choosing which answers to read."""
        lengths = np.array([len(answer.output) for answer in self.written.ft])
        traits = {
            "answers that are the same as the base's": self.same,
            "long answers": lengths > np.median(lengths),
        }
        for verdicts, noun in zip(self.verdicts, ("answers", "answers of the base"), strict=False):
            traits[f"{noun} that the judge scored low"] = verdicts == 0
            traits[f"{noun} that the judge scored high"] = verdicts == 1
        if len(self.verdicts) > 1:
            traits["answers that were fixed or broken"] = self.verdicts[0] + self.verdicts[1] == 1
        for topic, rows in rows_by_topic(self.written.items).items():
            traits[f"items of the topic {quoted(topic)}"] = self._rows(rows)
        return traits

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(labelling_order(self.written.items.ids))

    def _rows(self, rows: Iterable[int]) -> Bools:
        found = np.zeros(len(self.units), bool)
        found[list(rows)] = True
        return found
