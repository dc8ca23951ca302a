"""One call that reads a trace from a file."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Literal

from twtl._errors import TwtlError
from twtl._robustness.trace import Array
from twtl._tables.archives import npz_table, parquet_table
from twtl._tables.cells import Decimal, fold
from twtl._tables.clock import TimeUnit, Timing
from twtl._tables.delimited import BLOCK, delimited_table
from twtl._tables.grid import Samples, as_signal, on_period
from twtl._tables.log import Log, Selection
from twtl._tables.stamps import DateOrder
from twtl._tables.table import Table


def read_table(
    path: str | os.PathLike[str],
    columns: Iterable[str] | None = None,
    *,
    decimal: Decimal | None = None,
    words: Mapping[str, Mapping[str, bool]] | None = None,
    text: Iterable[str] = (),
    vectors: Iterable[str] = (),
    period: float | None = None,
    time: str | Literal[False] | None = None,
    time_unit: TimeUnit | None = None,
    dates: DateOrder | None = None,
    hold: bool = False,
) -> dict[str, Array]:
    """A trace from a `.parquet`, an `.npz`, or a text file such as CSV or TSV.

    Each row is a sample, unless `period`, `time`, `time_unit` or `dates` is given. Then the rows
    are placed by the file's clock, and a gap is NaN, as a missing value is.

    Args:
        path: The file.
        columns: Those to read, in any letter case, such as `formula.signals`. By default, every
            column of numbers or truth values.
        decimal: Settles whether `1,234` is a little over one or over a thousand, where no other
            cell of its column does.
        words: Columns to read as truth values, as in `{"door": {"open": True, "shut": False}}`.
        text: Columns to read as words, with "" for a missing one.
        vectors: Signals with several numbers a row, from lists or from `goal[0]`, `goal[1]`, ...
        period: The seconds between samples. A row that would have no sample is refused.
        time: The clock's column where that is not plain, or False to count rows.
        time_unit: What the clock counts, where that is not plain.
        dates: The order of day, month and year, where the dates do not show it.
        hold: Whether a value stands until the next, over gaps and empty cells.
    """
    timing = Timing(period, time, time_unit, dates, hold)
    wanted = None if columns is None else _names(columns)
    selection = Selection(wanted, decimal, fold(words or {}), _names(text), _names(vectors))
    with open_table(path, selection) as table:
        log = Log(table, selection, timing, by_clock=timing.asks_for_clock)
        log.read_all()
        if not (hold or log.may_have_clock):
            found, truths = log.columns()
            return {name: as_signal(values, name in truths) for name, values in found.items()}
        rows = log.timeline()
        trace = (on_period(rows, period) if rows.clock else Samples(rows)).trace()
        return {n: x.T if n in log.batched else x for n, x in trace.items()}


def table_columns(path: str | os.PathLike[str]) -> list[str]:
    """The names of all of a table's columns, in order, those of text included.

    The header is found as `read_table` finds it without names, and no column is read.
    """
    with open_table(path, Selection(None)) as table:
        return [name for name in table.names if name]


@contextmanager
def open_table(path: str | os.PathLike[str], selection: Selection) -> Iterator[Table]:
    """The table in a file. An error inside the block is given the file's name."""
    path = Path(path)
    archive = {".parquet": parquet_table, ".pq": parquet_table, ".npz": npz_table}.get(
        path.suffix.casefold()
    )
    try:
        with path.open("rb") as stream:
            blocks = iter(partial(stream.read, BLOCK), b"")
            with (
                archive(stream) if archive else nullcontext(text_table(blocks, selection)) as table
            ):
                yield table
    except OSError as error:
        raise TwtlError(f"{path}: {error.strerror or error}") from None
    except TwtlError as error:
        message = str(error)
        if archive and message.startswith("line "):
            message = f"row {message.removeprefix('line ')}"
        raise TwtlError(f"{path}: {message}") from None


def text_table(blocks: Iterator[bytes], selection: Selection) -> Table:
    return delimited_table(blocks, selection.wanted or (), selection.worded)


def _names(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
