"""When each row of a log holds: from its time until the next row, unless a gap comes between."""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from twtl._robustness.trace import Array
from twtl._tables.clock import Clock, agrees, lower_median
from twtl._tables.table import UnclearError

Columns: TypeAlias = dict[str, Array]

GAP = 1.6
"""A step of more than this many usual ones is a gap."""


@dataclass(frozen=True)
class Timeline:
    """Rows in the order of time. Truth values are +1 and -1, so that they can be NaN.

    Attributes:
        clock: None if rows are counted.
        times: The seconds from the first row.
        usual: The step that a row stands for when a gap follows. 0 if there is no step.
        tick: What the stamps were rounded to, or 0 if that does not show.
        tolerance: Times that differ by no more are the same.
        spread: The seconds over which rows were spaced by their number alone, or 0.
        prompt: Whether each column that is held had its first value within a usual step of its own.
    """

    columns: Columns
    lines: Array
    truths: frozenset[str]
    hold: bool
    clock: Clock | None = None
    times: Array | None = None
    usual: float = 0
    tick: float = 0
    tolerance: float = 0
    spread: float = 0
    prompt: bool = False

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice | Array) -> "Timeline":
        columns = {name: values[rows] for name, values in self.columns.items()}
        times = None if self.times is None else self.times[rows]
        return replace(self, columns=columns, lines=self.lines[rows], times=times)

    def since(self, row: int) -> "Timeline":
        """The log that begins at `row`."""
        rest = self[row:]
        return rest if rest.times is None else replace(rest, times=rest.times - rest.times[0])


def timed(rows: Timeline, clock: Clock, period: float | None) -> Timeline:
    """`rows`, which are in the order of the file, by `clock`."""
    rows = replace(rows[::-1] if clock.newest_first else rows, clock=clock, times=clock.times)
    times = clock.times
    if rows.hold and not np.diff(times).all():
        last = _last_of_each_instant(times, rows.columns)
        rows, times = held(rows)[last], times[last]
    elif rows.hold:
        rows = held(rows)
    steps = np.diff(times)
    if not steps.any():
        if len(steps) and not (period and len(steps) * period < 1):
            raise UnclearError(
                f"every row has the same time in column {clock.name!r}. Give --time with another "
                "column, or --no-clock to count rows (in Python, time=)",
                patience=100_000,
            )
        return replace(rows, times=np.arange(len(times)) * (period or 0.0), usual=period or 0)
    usual = lower_median(steps[steps > 0])
    if clock.noise > usual / 2 and not steps.all():
        raise UnclearError(
            f"column {clock.name!r} is stored too coarsely, to {clock.noise / 2:g} s, to tell its "
            "rows apart. Store it as float64, or give --no-clock to count rows (in Python, time=)"
        )
    tolerance = min(max(clock.noise, 1e-6 * usual), usual / 4)
    tick = _tick(times, tolerance, clock.unit)
    if abs(usual - tick) <= tolerance and np.count_nonzero(steps) <= 0.8 * len(steps):
        times = _spread(times, tick, period)
        steps = np.diff(times)
        rows = replace(rows, spread=0 if agrees(steps, period) else tick)
        usual, tick = lower_median(steps), 0
    if period and (len(steps) == 1 or agrees(steps, period)):
        usual = period
    return replace(rows, times=times, usual=usual, tick=tick, tolerance=tolerance)


def held(rows: Timeline) -> Timeline:
    """`rows` with each empty cell given the value above it."""
    columns, prompt = dict(rows.columns), True
    for name, values in columns.items():
        if (empty := missing(values)).any():
            columns[name] = values[np.maximum.accumulate(np.where(empty, 0, np.arange(len(empty))))]
            if empty[0]:
                own = np.flatnonzero(~empty) if rows.times is None else rows.times[~empty]
                prompt &= len(own) > 1 and own[0] <= GAP * lower_median(np.diff(own))
    return replace(rows, columns=columns, prompt=prompt)


def missing(values: Array) -> Array:
    """For each row, whether a signal of numbers, words or vectors lacks its value."""
    empty: Array = values == "" if values.dtype.kind == "U" else np.isnan(values)
    return empty if empty.ndim == 1 else np.asarray(empty.any(axis=tuple(range(1, empty.ndim))))


def _last_of_each_instant(times: Array, columns: Columns) -> Array:
    """Rows with one stamp that fill different columns are one sample. The last row of each."""
    filled = np.zeros(len(times), np.int64)
    for index, values in enumerate(columns.values()):
        filled |= ~missing(values) << np.int64(index % 62)
    last = np.ones(len(times), bool)
    tied = np.flatnonzero(np.diff(times) == 0)
    so_far, previous = 0, -2
    for row, own, following in zip(
        tied.tolist(), filled[tied].tolist(), filled[tied + 1].tolist(), strict=True
    ):
        so_far = own | (so_far if previous == row - 1 else 0)
        if not so_far & following:
            last[row], previous = False, row
    return np.flatnonzero(last)


def _tick(times: Array, tolerance: float, unit: str) -> float:
    whole = {
        "dates": (86_400, 60),
        "times of day": (60,),
        "min": (60,),
        "h": (3600,),
        "d": (86_400,),
    }
    for tick in (*whole.get(unit, ()), *(10.0**-digits for digits in range(10))):
        if tick > 4 * tolerance and on_beat(times, tick, tolerance):
            return tick
    return 0


def on_beat(times: Array, beat: float, slack: float) -> bool:
    """Whether each of `times` is within `slack` of a multiple of `beat`."""
    return all(
        np.abs(part - beat * np.rint(part / beat)).max() <= slack for part in (times[:999], times)
    )


def _spread(times: Array, tick: float, period: float | None) -> Array:
    """Rows that share a stamp, spaced evenly over the time that it stands for."""
    rows = np.arange(len(times))
    if period and np.ptp(rows * period - times) < tick:
        return rows * period
    firsts = np.flatnonzero(np.diff(times, prepend=-1))
    counts = np.diff(firsts, append=len(times))
    # The log may begin late in its first stamp, and end early in its last.
    shares = counts.copy()
    shares[[0, -1]] = np.maximum(
        counts[[0, -1]], lower_median(counts[1:-1]) if len(counts) > 2 else counts.max()
    )
    places = rows - np.repeat(firsts, counts)
    places[: counts[0]] += shares[0] - counts[0]
    spread = times + tick * places / np.repeat(shares, counts)
    return np.asarray(spread - spread[0])
