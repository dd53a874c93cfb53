"""Keeping every server's slots full for the whole of a request, across its batches."""

from collections.abc import Callable, Hashable
from contextlib import ExitStack
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from queue import SimpleQueue
from typing import Any

_SKIPPED = object()


@dataclass
class Job:
    """One batch's items, for one model."""

    results: list[Any]
    left: int


class Workers(ExitStack):
    """A queue for each server. The threads are daemons, so a signal need not wait for a reply."""

    def __init__(self, progress: Callable[[float], None]) -> None:
        super().__init__()
        self._progress = progress
        self._pools: dict[Hashable, ThreadPool] = {}
        self._done: SimpleQueue[tuple[Job, float]] = SimpleQueue()
        self._failures: list[Exception] = []

    def start(
        self, place: Hashable, slots: int, work: Callable[[int], Any], rows: list[int], steps: float
    ) -> Job:
        """Queues the work on each row. Together they count as so many `steps` of progress."""
        if place not in self._pools:
            self._pools[place] = self.enter_context(ThreadPool(slots))
        job = Job([_SKIPPED] * len(rows), len(rows))

        def one(at: int) -> None:
            try:
                if not self._failures:  # after one, nothing more is sent
                    job.results[at] = work(rows[at])
            except Exception as error:
                self._failures.append(error)
            self._done.put((job, steps / len(rows)))

        for at in range(len(rows)):
            self._pools[place].apply_async(one, [at])
        return job

    def wait(self, job: Job) -> list[Any]:
        """Meanwhile it shows the progress of every job. One that is whole survives a failure."""
        while job.left:
            finished, steps = self._done.get()
            finished.left -= 1
            self._progress(steps)
        if any(result is _SKIPPED for result in job.results):
            raise self._failures[0]
        return job.results
