"""One call that judges a log."""

import os
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from typing import BinaryIO, Literal

from twtl._check.judging import judge
from twtl._check.live import Arrivals, follow
from twtl._check.report import LogReport
from twtl._check.task import Task
from twtl._check.wording import Origin
from twtl._errors import TwtlError
from twtl._syntax.tree import Semantics
from twtl._tables.cells import Decimal, fold
from twtl._tables.clock import TimeUnit, Timing
from twtl._tables.delimited import BLOCK
from twtl._tables.files import open_table, text_table
from twtl._tables.log import Log, Selection
from twtl._tables.stamps import DateOrder
from twtl._tables.table import Table


def check_log(
    formula: str,
    file: str | os.PathLike[str] | BinaryIO,
    semantics: Semantics | None = None,
    *,
    definitions: Mapping[str, str] | None = None,
    always: bool = False,
    allow_infeasible: bool = False,
    period: float | None = None,
    time: str | Literal[False] | None = None,
    time_unit: TimeUnit | None = None,
    dates: DateOrder | None = None,
    hold: bool = False,
    decimal: Decimal | None = None,
    words: Mapping[str, Mapping[str, bool]] | None = None,
    to_end: bool = False,
) -> LogReport:
    """Judge a log by its own clock, as `twtl check` does. `parse` and `read_table` have the rest.

    Args:
        formula: The text, since the log decides how many samples a duration is.
        file: A path, or a text table as a binary stream.
        always: Whether to check `always formula`.
        period: The seconds in a step of the formula, and between rows if the log has no clock.
        to_end: Whether to read a pipe to its end, and not just until the verdict is settled.
    """
    if not isinstance(formula, str):
        raise TwtlError("check_log takes a formula's text. For a parsed one, use read_table")
    timing = Timing(period, time, time_unit, dates, hold)
    task = Task(formula, semantics, definitions or {}, allow_infeasible, always, period)
    outline = task.outline
    selection = Selection(
        outline.signals or None,
        decimal,
        fold(words or {}),
        outline.word_signals,
        outline.vector_signals,
    )

    def log_of(table: Table) -> Log:
        return Log(table, selection, timing, by_clock=timing.asks_for_clock or task.in_seconds)

    if isinstance(file, str | os.PathLike):
        with open_table(file, selection) as table:
            return _whole(task, log_of(table))
    if to_end or not outline.signals or (file.seekable() and not file.isatty()):
        return _whole(task, log_of(text_table(iter(partial(file.read, BLOCK), b""), selection)))
    with closing(Arrivals(file)) as arrivals:
        return follow(task, log_of(text_table(iter(arrivals), selection)), arrivals)


def _whole(task: Task, log: Log) -> LogReport:
    log.read_all()
    rows = log.timeline()
    for name in log.batched:
        raise TwtlError(
            f"signal {name!r} has shape {rows.columns[name].T.shape}, and the command checks one "
            "trace, of shape (T,). In Python, formula.satisfied takes a batch"
        )
    return judge(task, rows, log.count or len(rows), Origin(), ended=True)
