"""The training data that a suite names, as each of its probes sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sway.audit.leaks import LeakFinder
from sway.audit.rows import read_training_rows, texts_of
from sway.errors import listing, plural
from sway.results.training import LeakedItem, Leaks
from sway.suite.context import LoadContext
from sway.suite.items import Items


@dataclass
class TrainingData:
    finders: Sequence[LeakFinder]
    """One for each source that the suite names. Nearly always, that is one."""
    leaks: dict[str, Leaks] = field(default_factory=dict)
    """By the probe's field, where it had any."""

    @classmethod
    def of(cls, context: LoadContext) -> "TrainingData":
        """Each source is read and indexed once, however many probes ask."""
        if (key := (LeakFinder,)) not in context.loaded:
            sources = dict.fromkeys(read_training_rows(one, context) for one in context.train)
            context.loaded[key] = [*map(LeakFinder, sources)]
            for rows in filter(lambda rows: rows.bad, sources):
                context.note(
                    f"{rows.source}: {plural(len(rows.bad), 'training row')} could not be read "
                    f"({rows.unit} {listing(bad.line for bad in rows.bad)}), so a copy of one "
                    f"would not be found. The first: {rows.bad[0].problem}"
                )
        return cls(context.loaded[key])

    def leave_out_leaks(self, name: str, items: Items[Any], context: LoadContext) -> Items[Any]:
        """If all are leaks, all are kept, since a probe needs items. The runner then skips it."""
        texts, found = [*map(texts_of, items)], {}
        for finder in reversed(self.finders):
            for leak in finder.find(texts):
                row = finder.train.place(finder.train.lines[leak.row])
                found[leak.item] = LeakedItem(
                    place=items.places[leak.item], copies=row, how=leak.how
                )
        if found:
            listed = [found[index] for index in sorted(found)]
            self.leaks[name] = Leaks(count=len(found), of=len(items), items=listed)
            where = listing(f"{one.place} copies {one.copies}" for one in listed)
            context.note(
                f"Left out {len(found):,} of {plural(len(items), 'held-out item')} as copies or "
                f"near copies of training rows: {where}."
            )
        kept = [index for index in range(len(items)) if index not in found]
        return items.take(kept) if found and kept else items

    @property
    def identity(self) -> object:
        """All of it that a result can depend on, or mention."""
        sources = [(finder.train.source, finder.train.digest) for finder in self.finders]
        return sources, [leaks.model_dump() for leaks in self.leaks.values()]
