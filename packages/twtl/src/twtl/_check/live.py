"""A log on a pipe, judged as a file is whenever rows have arrived, until that settles it."""

import io
import queue
import threading
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from twtl._check.judging import joined, judge
from twtl._check.report import LogReport
from twtl._check.sampling import sample
from twtl._check.task import Task
from twtl._check.wording import Origin
from twtl._tables.clock import agrees
from twtl._tables.delimited import BLOCK
from twtl._tables.log import Log
from twtl._tables.table import LineError, UnclearError
from twtl._tables.timeline import Timeline, missing

_KEPT = 2_000
"""The fewest rows that an endless rule keeps, to know the usual step by."""

_BACKLOG = 50_000
"""The rows that are taken in without a judgement, as long as more are waiting."""


class Arrivals:
    """The blocks of a stream. A thread reads them, so that it is known whether more are waiting."""

    def __init__(self, stream: BinaryIO) -> None:
        self._blocks: queue.Queue[bytes | Exception] = queue.Queue(256)
        self._wanted = True
        # The thread must not hold a buffer's lock, since it may still wait when the program ends.
        if isinstance(stream, io.BufferedReader):
            self._blocks.put(stream.read1())
        read = stream.raw.read if isinstance(stream, io.BufferedReader) else stream.read
        threading.Thread(target=self._fetch, args=[read], daemon=True).start()

    def close(self) -> None:
        """Stop after the read that is under way."""
        self._wanted = False
        while self.waiting:
            self._blocks.get()

    @property
    def waiting(self) -> bool:
        return not self._blocks.empty()

    def __iter__(self) -> Iterator[bytes]:
        while block := self._blocks.get():
            if isinstance(block, Exception):
                raise block
            yield block

    def _fetch(self, read: Callable[[int], bytes]) -> None:
        try:
            while self._wanted and (block := read(BLOCK)):
                self._blocks.put(block)
            self._blocks.put(b"")
        except Exception as error:
            self._blocks.put(error)


def follow(task: Task, log: Log, arrivals: Arrivals) -> LogReport:
    """The report at the first row that settles `task`, or at the end of the stream."""
    watch = _Watch(task, log)
    pauses = log.read()
    while True:
        try:
            next(pauses)
        except StopIteration:
            return watch.report(log.timeline(), ended=True)
        except LineError as fault:
            if report := watch.settled(fault):
                return report
            raise
        # A backlog is judged each time it doubles, so that the work stays in proportion to it.
        if log.count > watch.judged and not (
            arrivals.waiting and log.count < 2 * watch.judged + _BACKLOG
        ):
            began = time.monotonic()
            if report := watch.settled():
                return report
            if not arrivals.waiting:
                time.sleep(min(2 * (time.monotonic() - began), 0.1))


class _Watch:
    def __init__(self, task: Task, log: Log) -> None:
        self._task, self._log = task, log
        self._origin, self._forgotten = Origin(), 0
        self._earlier: LogReport | None = None
        self._open = 0
        """So many rows are known to settle nothing."""
        self.judged = 0

    def settled(self, fault: LineError | None = None) -> LogReport | None:
        """The report, if the rows so far settle the task. A fault after those that do is none."""
        self.judged = self._log.count
        try:
            rows = self._log.timeline(before=fault.line if fault else None)
            known = self._known(rows, fault is None)
            if known is not None and self._settles(known):
                counts = range(min(self._open + 1, len(known)), len(known))
                count = counts.start + bisect_left(
                    counts, True, key=lambda n: self._settles(known[:n])
                )
                return self.report(known[:count], ended=False)
        except LineError as error:
            if fault and error.line >= fault.line:
                raise fault from None
            return self.settled(error)
        except UnclearError as error:
            if fault or self._log.count > error.patience:
                raise fault or error from None
            return None
        if fault:
            raise fault
        if known is not None:
            self._open = max(len(known) - 1, 0)
            self._forget(rows)
        return None

    def report(self, rows: Timeline, *, ended: bool) -> LogReport:
        read = (
            self._log.count if ended or not len(rows) else self._log.rows_above(rows.lines[-1] + 1)
        )
        report = judge(self._task, rows, self._forgotten + read, self._origin, ended=ended)
        return joined(self._earlier, report) if self._earlier else report

    def _settles(self, rows: Timeline) -> bool:
        return len(rows) > 0 and sample(self._task, rows).state.verdict is not None

    def _known(self, rows: Timeline, more_may_come: bool) -> Timeline | None:
        """`rows` without what later rows could change, or None if that is everything."""
        if not rows.clock or rows.times is None:
            return rows
        if rows.clock.newest_first:
            return None
        if rows.hold and more_may_come:
            # Another row with the last stamp may yet fill the cells that the last row left empty.
            columns = {name: values.copy() for name, values in rows.columns.items()}
            for name, raw in self._log.columns()[0].items():
                if missing(raw[-1:])[0]:
                    columns[name][-1] = "" if raw.dtype.kind == "U" else np.nan
            rows = replace(rows, columns=columns)
        if len(rows) < 4 and not rows.hold:
            assert rows.times is not None
            # Too few steps to tell a usual one from a gap, so a row stands only for an instant.
            steps = np.diff(rows.times)
            if not (
                self._task.period and all(agrees(step[None], self._task.period) for step in steps)
            ):
                if self._task.stepwise:
                    return None
                return replace(rows, usual=float(steps[steps > 0].min(initial=rows.usual)) / 10)
        return rows

    def _forget(self, rows: Timeline) -> None:
        """Under an endless rule, sum up and drop the rows from which every start has settled."""
        if not self._task.outline.endless or len(rows) < 5 * _KEPT:
            return
        sampled = sample(self._task, rows)
        samples = sampled.samples
        first_open = samples.row_before(
            len(samples) - sampled.formula.horizon - sampled.formula.lookback - 3
        )
        count = min(first_open, len(rows) - _KEPT)
        if count < len(rows) // 2:
            return
        self._earlier = self.report(rows, ended=True)
        dropped = self._log.rows_above(rows.lines[count])
        self._origin = self._origin.moved(rows, count)
        self._forgotten += dropped
        self._log.forget(dropped, rows)
        self._task = self._task if self._task.resumed else replace(self._task, resumed=True)
        self._open, self.judged = 0, self._log.count
