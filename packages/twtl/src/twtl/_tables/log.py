"""The rows of a table, gathered as they arrive, and put in the order of their clock."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from operator import methodcaller

import numpy as np

from twtl._errors import TwtlError
from twtl._robustness.trace import Array
from twtl._tables.cells import Column, Decimal, Words, is_missing, is_value, read_words
from twtl._tables.clock import Candidate, Clock, Timing, one_clock
from twtl._tables.clock_names import clock_columns
from twtl._tables.stamps import not_a_time
from twtl._tables.table import Batch, Cells, LineError, Table, UnclearError, locate, parts_of
from twtl._tables.timeline import Columns, Timeline, held, missing, timed


@dataclass(frozen=True)
class Selection:
    """The columns to read, or None for all that hold values, and how their cells are written."""

    wanted: Sequence[str] | None
    decimal: Decimal | None = None
    words: Words = field(default_factory=dict)
    text: Collection[str] = ()
    vectors: Collection[str] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise TwtlError(f"decimal is '.' or ',', not {self.decimal!r}")

    @property
    def worded(self) -> set[str]:
        return {*self.words, *map(str.casefold, self.text)}


class _Gathered:
    """One column. Cells that cannot be read are kept, since a later one may show how."""

    def __init__(
        self, cells: Callable[[Batch], Cells], read: Callable[[Cells, Array], Array]
    ) -> None:
        self._cells, self._read = cells, read
        self._parts: list[Array | tuple[Cells, Array]] = []

    def add(self, batch: Batch) -> None:
        cells = self._cells(batch)
        lines = np.arange(1, len(np.atleast_1d(cells)) + 1) if batch.lines is None else batch.lines
        try:
            self._parts.append(self._read(cells, lines))
        except TwtlError:
            self._parts.append((cells, lines))

    def array(self, count: int | None = None) -> Array:
        """The first `count` values."""
        arrays, left = [], count
        for part in self._parts:
            if left == 0:
                break
            if isinstance(part, tuple):
                arrays.append(self._read(part[0][:left], part[1][:left]))
            else:
                arrays.append(part if left is None else part[:left])
            left = None if left is None else left - len(arrays[-1])
        whole = arrays[0] if len(arrays) == 1 else np.concatenate(arrays or [np.empty(0)])
        if count is None and arrays:
            self._parts = [whole]
        return whole

    def drop(self, count: int, *, hold: bool = False) -> None:
        """Forget `count` values. With `hold`, the last that is known passes to an empty cell."""
        values = self.array()
        if hold and (known := np.flatnonzero(~missing(values[: count + 1]))).size:
            values[count] = values[known[-1]]
        self._parts = [values[count:].copy()]

    def first_cell(self) -> str:
        """As it was written, if it could not be read."""
        return str(part[0][0]) if isinstance(part := self._parts[0], tuple) else ""

    def holds_values(self) -> bool:
        """Whether most cells are values. If so, one that is not is a slip, and is reported."""
        good = sum(np.count_nonzero(~np.isnan(p)) for p in self._parts if not isinstance(p, tuple))
        kept = (
            cell
            for p in self._parts
            if isinstance(p, tuple) and isinstance(p[0], list)
            for cell in p[0]
        )
        filled = list(islice((cell for cell in kept if cell and not is_missing(cell)), 1000))
        values = sum(is_value(cell) and cell.count(".") < 2 for cell in filled)
        return bool(filled and 2 * values + good >= len(filled))


class Log:
    """The columns of `table` that `selection` names, and its clock if it is `by_clock`."""

    def __init__(
        self, table: Table, selection: Selection, timing: Timing, *, by_clock: bool
    ) -> None:
        self._table, self._selection, self._timing = table, selection, timing
        self._by_clock = by_clock and timing.time is not False
        names = table.names
        wanted = [name for name in names if name] if selection.wanted is None else selection.wanted
        self._signals = {n: parts_of(n, names) if n in selection.vectors else [n] for n in wanted}
        places = locate([part for parts in self._signals.values() for part in parts], names)
        self._readers = {name: self._column(name) for name in places}
        self._columns = {
            name: _Gathered(
                methodcaller("cells", place),
                read_words if name in selection.text else self._readers[name].read,
            )
            for name, place in places.items()
        }
        self._lines = _Gathered(lambda batch: [], lambda _, lines: lines)
        self._candidates: dict[Candidate, _Gathered] | None = None
        self._has_lines = True
        self.count = 0
        self.batched: set[str] = set()

    def read(self) -> Iterator[None]:
        """Gather the rows, with a pause after each batch."""
        for batch in self._table.batches:
            self._has_lines = batch.lines is not None
            if batch.lines is None or len(batch.lines):
                self._add(batch)
            yield

    def read_all(self) -> None:
        for _ in self.read():
            pass

    @property
    def may_have_clock(self) -> bool:
        return self._by_clock and bool(self._candidates)

    def columns(self, count: int | None = None) -> tuple[Columns, frozenset[str]]:
        """The first `count` rows of each signal, and which signals are truth values."""
        found = {}
        for name, parts in self._signals.items():
            try:
                arrays = [self._columns[part].array(count) for part in parts]
            except TwtlError:
                optional = self._selection.wanted is None
                worded = name.casefold() in self._selection.worded
                if worded or not optional or self._columns[name].holds_values():
                    raise
            else:
                found[name] = arrays[0] if parts == [name] else np.column_stack(arrays)
        if not found and self._selection.wanted is None:
            raise TwtlError("no column holds numbers or truth values")
        return found, frozenset(n for n in found if n in self._readers and self._readers[n].boolean)

    def timeline(self, *, before: int | None = None) -> Timeline:
        """The rows so far, or those above the line `before`."""
        lines = self._lines.array()
        count = None if before is None else int(np.searchsorted(lines, before))
        columns, truths = self.columns(count)
        if not self._has_lines:
            # A batch of traces has time as its last axis, and rows have it first.
            if self._table.holds_batches:
                matrices = {name for name, values in columns.items() if values.ndim == 2}
                self.batched = matrices - set(self._selection.vectors)
            columns = {n: x.T if n in self.batched else x for n, x in columns.items()}
            lines = np.arange(1, _length(columns) + 1)
        rows = Timeline(columns, lines[:count], truths, self._timing.hold)
        if self.may_have_clock and len(rows):
            readings = [(c, self._reading(c, rows.lines, count)) for c in self._candidates or ()]
            if clock := one_clock([(c, reading) for c, reading in readings if reading]):
                return timed(rows, clock, self._timing.period)
        if self._by_clock and len(rows) and (self._timing.time_unit or self._timing.dates):
            raise UnclearError(
                "no column is plainly a clock. Name it with --time (in Python, time=)"
            )
        return held(rows) if rows.hold else rows

    def forget(self, count: int, timeline: Timeline) -> None:
        """Drop the first `count` rows, and keep to the clock and the unit that they showed."""
        clock, candidates = timeline.clock, self._candidates or {}
        self._candidates = {c: g for c, g in candidates.items() if clock and c.name == clock.name}
        for candidate, gathered in self._candidates.items():
            candidate.settle()
            gathered.drop(count)
        for gathered in self._columns.values():
            gathered.drop(count, hold=timeline.hold)
        self._lines.drop(count)
        self.count -= count

    def rows_above(self, line: int) -> int:
        return int(np.searchsorted(self._lines.array(), line))

    def _column(self, name: str) -> Column:
        selection = self._selection
        return Column(
            name, selection.decimal, selection.words, points_may_group=self._table.semicolons
        )

    def _add(self, batch: Batch) -> None:
        if self._candidates is None:
            self._candidates = self._find_candidates(batch)
        for name, gathered in self._columns.items():
            try:
                gathered.add(batch)
            except TwtlError:  # an array that is not read, in an archive
                if self._selection.wanted is not None:
                    raise
                del self._signals[name]
        for gathered in self._candidates.values() if self._by_clock else ():
            gathered.add(batch)
        if batch.lines is not None:
            self._lines.add(batch)
            self.count += len(batch.lines)
            for candidate in () if self._by_clock else self._candidates:
                _refuse_footer(candidate, batch, batch.lines)

    def _find_candidates(self, batch: Batch) -> dict[Candidate, _Gathered]:
        if self._timing.time is False or not (self._by_clock or self._has_lines):
            return {}
        names, candidates = self._table.names, {}
        for places, plain, stamped in clock_columns(
            names, batch, self._timing.time or None, self._selection.wanted or ()
        ):
            column = self._column(" + ".join(names[place] for place in places))
            candidate = Candidate(places, column, plain=plain, stamped=stamped)
            if self._by_clock or (plain and _has_digit(batch.example(places[0]))):
                candidates[candidate] = _Gathered(candidate.cells, candidate.read)
        return candidates

    def _reading(
        self, candidate: Candidate, lines: Array, count: int | None
    ) -> Clock | TwtlError | None:
        assert self._candidates is not None
        gathered = self._candidates[candidate]
        try:
            values = gathered.array(count)
        except LineError as error:
            # A column in doubt is a clock with a slip only if it was a clock up to there.
            above = int(np.searchsorted(lines, error.line))
            if candidate.plain or (above > 1 and self._reading(candidate, lines[:above], above)):
                return error
            if candidate.stamped and not above and not is_missing(gathered.first_cell()):
                return UnclearError(f"{error}. If the column is no clock, give --no-clock")
            return None
        if len(values) != len(lines):
            return TwtlError(
                f"there are {len(values)} times in {candidate.name!r}, and {len(lines)} samples"
            )
        try:
            return candidate.clock(values, lines, self._timing)
        except (LineError, UnclearError) as error:
            return error


def _length(columns: Columns) -> int:
    lengths = {name: len(values) if values.ndim else None for name, values in columns.items()}
    if len(set(lengths.values())) > 1 or None in lengths.values():
        shapes = ", ".join(f"{name!r} has {values.shape}" for name, values in columns.items())
        raise TwtlError(f"the signals of one trace have one length, and {shapes}")
    return next(iter(lengths.values()), 0) or 0


def _refuse_footer(candidate: Candidate, batch: Batch, lines: Array) -> None:
    """Rows that are counted need no times, but a row of totals is still not a sample."""
    for cell, line in zip(candidate.cells(batch)[-5:], lines[-5:], strict=True):
        if not (is_missing(cell) or _has_digit(cell)):
            raise not_a_time(candidate.name, cell, line)


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))
