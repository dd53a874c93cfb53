"""A query, judged by the rows that it returns."""

import os.path
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from pydantic import Field

from sway.errors import InputError, plural, quoted
from sway.scorers.base import Sample, Score, Scorer, ScorerOptions
from sway.scorers.reading.query import only_reads, query_in
from sway.scorers.running.rows import (
    Ordering,
    Rows,
    aligned,
    arrangements,
    fits_ties,
    rounded,
    ties,
)
from sway.scorers.running.worker import OverLimit, Worker
from sway.suite.context import LocalPath

_NAMED_BY = ("database", "db_id", "db")
_IN_A_FOLDER = ("{0}", "{0}/{0}.sqlite", "{0}.sqlite", "{0}.sqlite3", "{0}.db", "{0}.sql")
_LOADING_SECONDS = 120
"""A script is run once, and may hold many rows."""

Verdict = tuple[bool | None, str]


class Sql(Scorer):
    class Options(ScorerOptions):
        database: LocalPath | None = None
        """For items that name none. Or a folder that holds the one that each item names."""
        timeout: float = Field(10, gt=0)
        """Seconds of processor time for one query."""
        max_rows: int = Field(100_000, ge=1)

    cost = "program"

    @cached_property
    def _worker(self) -> Worker:
        return Worker("sway.scorers.running.database")

    @cached_property
    def _parser(self) -> Worker:
        return Worker("sway.scorers.running.query_trees")

    def identity(self) -> object:
        return version("sqlglot")

    def fault(self, item: Sample) -> str | None:
        try:
            self._database(item)
        except InputError as error:
            return str(error)
        if not any(map(query_in, item.references)) and self._database(item):
            return f"the reference {quoted(item.references[0])} holds no SQL. Correct it."
        return None

    def files(self, item: Sample) -> Sequence[Path]:
        path = self._database(item)
        return [own for own in (path, Path(f"{path}-wal")) if own.exists()] if path else []

    def prepare(self) -> None:
        for path in sorted({path for item in self.items if (path := self._database(item))}):
            self._load(path)

    def score_batch(self, samples: Sequence[Sample]) -> list[Score]:
        return [Score.best(self._score(one, r) for r in one.references) for one in samples]

    def _database(self, item: Sample) -> Path | None:
        shared = self.options.database
        if shared and Path(shared).is_dir():
            name = next((item.columns[key] for key in _NAMED_BY if key in item.columns), "")
            places = [Path(shared, form.format(name)) for form in _IN_A_FOLDER]
            if found := next(filter(os.path.isfile, places), None):
                return found
            raise InputError(
                f'{shared} holds no database {quoted(name)}. Name one in the item\'s "database".'
            )
        name = item.columns.get("database", shared)
        if name and not (os.path.isabs(str(name)) and os.path.isfile(str(name))):  # noqa: PTH113, PTH117
            raise InputError(
                f"the database {quoted(name, 200)} is no file beside the items or the suite. "
                "Correct it, or name its folder with match: {name: sql, database: FOLDER}."
            )
        return Path(name) if name else None

    def _score(self, sample: Sample, reference: str) -> Score:
        wanted, said, database = (
            query_in(reference),
            query_in(sample.answer),
            self._database(sample),
        )
        if wanted is None:
            return Score(None, said, "the reference holds no SQL")
        if said is None:
            return Score(0.0, None, "it holds no SQL")
        if database and only_reads(wanted):
            right, reason = self._by_rows(database, wanted, said)
        else:
            right, reason = self._by_trees(wanted, said)
        return Score(None if right is None else float(right), None, reason)

    def _by_trees(self, reference: str, query: str) -> Verdict:
        try:
            verdict: Verdict = self._parser.call(self.options.timeout, "compare", reference, query)
        except (OverLimit, ValueError):
            return None, "sqlglot cannot compare it with the reference"
        return verdict

    def _by_rows(self, database: Path, reference: str, query: str) -> Verdict:
        try:
            width, wanted = self._run(database, reference)
        except (OverLimit, ValueError) as error:
            return None, f"the reference {_failure(error)}"
        if not only_reads(query):
            return False, "it would change the database"
        try:
            own_width, rows = self._run(database, query)
        except (OverLimit, ValueError) as error:
            return False, f"it {_failure(error)}"
        if own_width != width:
            return False, f"it returns {plural(own_width, 'column')}, and the reference {width}"
        if len(rows) != len(wanted):
            return (
                False,
                f"it returns {plural(len(rows), 'row')}, and the reference {len(wanted):,}",
            )
        if rows == wanted and _is_nothing(wanted):
            is_same = self._by_trees(reference, query)[0]
            found = "only 0 or NULL" if wanted else "no rows"
            return (True, "") if is_same else (None, f"both return {found}, which proves little")
        ordering = Ordering.of(reference)
        same = [own for own in aligned(rows, wanted) if Counter(own) == Counter(wanted)]
        if wanted in same or (same and not ordering.is_ordered):
            return True, ""
        if ordering.is_ordered or ordering.is_limited:
            try:
                by_ties = self._differs_in_ties(database, ordering, same or [*arrangements(rows)])
            except (OverLimit, ValueError) as error:
                return (
                    None,
                    f"it may differ only in ties; without a LIMIT, the reference {_failure(error)}",
                )
            if by_ties and self._by_trees(reference, query)[0] is not False:
                return True, ""
        if same:
            return False, "it returns the right rows in another order"
        extra = next(iter(Counter(rows) - Counter(wanted)))
        missing = next(iter(Counter(wanted) - Counter(rows)))
        return False, f"it returns {quoted(extra)}, where the reference has {quoted(missing)}"

    def _differs_in_ties(self, database: Path, ordering: Ordering, tables: list[Rows]) -> bool:
        """Whether the reference could as well have returned one of these."""
        width = len(tables[0][0])
        both = (
            self._run(database, ordering.with_ties_broken(width, way)) for way in ("ASC", "DESC")
        )
        runs = ties(*(rows for _, rows in both))
        return any(fits_ties(rows, runs, ordering.offset) for rows in tables)

    def _load(self, database: Path) -> None:
        try:
            self._worker.call(_LOADING_SECONDS, "load", database)
        except OverLimit as limit:
            raise InputError(f"{database}: loading it {limit}. Give a SQLite file.") from None

    def _run(self, database: Path, query: str) -> tuple[int, Rows]:
        self._load(database)  # apart, so that it does not count against the query's time
        limits = self.options
        width, rows = self._worker.call(limits.timeout, "run", database, query, limits.max_rows)
        return width, rounded(rows)


def _is_nothing(rows: Rows) -> bool:
    """No rows, or what a count or a sum of no rows is."""
    return len(rows) <= 1 and all(value in (0, None) for row in rows for value in row)


def _failure(error: Exception) -> str:
    return str(error) if isinstance(error, OverLimit) else f"does not run: {error}"
