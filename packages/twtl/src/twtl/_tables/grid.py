"""Rows that come at any times, as the evenly spaced samples that a formula reads."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce

import numpy as np

from twtl._errors import TwtlError
from twtl._robustness.trace import Array
from twtl._tables.table import LineError
from twtl._tables.timeline import GAP, Columns, Timeline, missing, on_beat

JITTER = 0.25
"""How far from its slot, in periods, a row may lie and still be that sample."""

MAX_SAMPLES = 20_000_000
"""The samples of a grid, unless that is under four for each row."""

_UNKNOWN = -1


@dataclass(frozen=True)
class Grid:
    """A sample every `step` seconds. A time within `slack` of a multiple of `beat` goes there."""

    step: Fraction
    beat: Fraction | None = None
    slack: float = 0


@dataclass(frozen=True)
class Samples:
    """`rows` on a grid. The row `sources[k]`, or a gap, stands from the sample `slots[k]` on.

    Both are None where each row is the next sample. Unless the samples are `whole`, later rows
    were left out. `moved` is the farthest that a row lies from its first sample, in seconds.
    """

    rows: Timeline
    step: Fraction | None = None
    slots: Array | None = None
    sources: Array | None = None
    whole: bool = True
    moved: float = 0
    refined: bool = False

    def __len__(self) -> int:
        return len(self.rows) if self.slots is None else int(self.slots[-1]) + 1

    def trace(self) -> Columns:
        """Each signal at each sample, with NaN, or "" among words, where it is unknown."""
        trace = {}
        for name, values in self.rows.columns.items():
            if self.slots is not None and self.sources is not None:
                values = values[self.sources]
                if (gaps := self.sources == _UNKNOWN).any():
                    values = values.astype(float) if values.dtype.kind in "iu" else values
                    values[gaps] = "" if values.dtype.kind == "U" else np.nan
                values = np.repeat(values, np.diff(self.slots, append=len(self)), axis=0)
            trace[name] = as_signal(values, name in self.rows.truths)
        return trace

    def row_at(self, sample: int) -> int | None:
        """The row that stands at `sample`. None in a gap, and after the end."""
        if not 0 <= sample < len(self):
            return None
        if self.slots is None or self.sources is None:
            return sample
        row = int(self.sources[np.searchsorted(self.slots, sample, "right") - 1])
        return None if row == _UNKNOWN else row

    def row_before(self, sample: int) -> int:
        """The last row that began by `sample`, whether or not it still stands."""
        if self.slots is None or self.sources is None:
            return max(min(sample, len(self) - 1), 0)
        return int(self.sources[: np.searchsorted(self.slots, sample, "right")][-2:].max(initial=0))

    def first_sample(self, row: int) -> int:
        """The sample from which `row`, or else the next row that has one, stands."""
        if self.slots is None or self.sources is None:
            return row
        later = np.flatnonzero(self.sources >= row)
        return int(self.slots[later[0]]) if later.size else len(self)

    def held_until(self, sample: int) -> "Samples":
        """With the gaps that begin before `sample` filled by the rows before them."""
        if self.slots is None or self.sources is None:
            return self
        filled = np.maximum.accumulate(self.sources)
        return replace(self, sources=np.where(self.slots < sample, filled, self.sources))

    def gaps(self) -> Array:
        """(gaps, 2): the first sample of each, and the sample after its last."""
        if self.slots is None or self.sources is None:
            return np.empty((0, 2), int)
        entries = np.flatnonzero(self.sources == _UNKNOWN)
        return np.column_stack([self.slots[entries], np.append(self.slots, len(self))[entries + 1]])


def as_signal(values: Array, truths: bool) -> Array:
    """Truth values become Booleans if none is missing."""
    return values > 0 if truths and not np.isnan(values).any() else values


def exactly(seconds: float) -> Fraction:
    """The fraction that was meant, as 1/30 by 0.0333333333."""
    simple = Fraction(seconds).limit_denominator(1_000_000)
    return simple if math.isclose(simple, seconds, rel_tol=1e-6) else Fraction(repr(float(seconds)))


def common(lengths: Iterable[Fraction]) -> Fraction:
    """The longest step that divides all of `lengths`, or 0."""
    return reduce(
        lambda a, b: Fraction(
            math.gcd(a.numerator * b.denominator, b.numerator * a.denominator),
            a.denominator * b.denominator,
        ),
        lengths,
        Fraction(0),
    )


def beats(rows: Timeline) -> list[Fraction]:
    """The steps at which a logger may have been set to write `rows`."""
    assert rows.times is not None
    steps = np.diff(rows.times)
    regular = steps[np.abs(steps - rows.usual) < rows.usual / 2]
    if not (mean := float(regular.mean()) if regular.size else rows.usual):
        return []
    rounded = [Fraction(f"{mean:.{digits}g}") for digits in (1, 2, 3)]
    rate = Fraction(1, round(1 / mean)) if mean < 1 else Fraction(round(mean))
    return list(dict.fromkeys([rounded[0], rate, *rounded[1:], exactly(rows.usual)]))


def as_logged(rows: Timeline, beat: Fraction) -> Grid | None:
    """The grid on which each row is a sample, if each lies near a slot of its own."""
    assert rows.times is not None
    step = float(beat)
    slack = JITTER * step
    if len(rows) > 1 and abs(rows.usual - step) > 2 * slack:
        return None
    own = on_beat(rows.times, step, slack) and np.diff(np.rint(rows.times / step)).all()
    return Grid(beat, beat, slack) if own else None


def fitted(
    rows: Timeline,
    unit: Fraction,
    span: float,
    budget: float,
    precision: float,
    *,
    finest: bool = False,
) -> Grid:
    """A grid whose step divides `unit`, on which no row moves by more than `precision` seconds.

    It has each row at its own time if `span` seconds then take no more than `budget` samples, or
    two a row. It is the coarsest such grid, unless the `finest` is asked for.
    """
    assert rows.times is not None
    grid = _exact(rows, unit)
    if grid is None or span / grid.step > max(budget, 2 * len(rows)):
        parts = max(float(unit) * budget / (span or float(unit)), 1)
        power = 10 ** int(math.log10(parts))
        grid = Grid(unit / max(n * power for n in (1, 2, 4, 5, 8) if n * power <= parts + 1e-9))
    elif finest or not np.diff(rows.times).all():  # rows that share a stamp need a sample each
        parts = min(max(budget * float(grid.step) / max(span, float(grid.step)), 1), 1000)
        grid = replace(grid, step=grid.step / 10 ** int(math.log10(parts)))
    while place(rows, grid).moved > max(precision, grid.slack):
        grid = replace(grid, step=grid.step / 2)
    return grid


def _exact(rows: Timeline, unit: Fraction) -> Grid | None:
    assert rows.times is not None
    if not rows.times[-1]:
        return Grid(unit)
    # Stamps of 30 Hz, written to the millisecond, are even but for their rounding.
    rounding = 0.99 * rows.tick if rows.tick <= rows.usual / 8 else 0
    for slack in sorted({rows.tolerance, max(rounding, rows.tolerance)}):
        for beat in beats(rows):
            if abs(beat - rows.usual) <= 2 * slack and on_beat(rows.times, float(beat), slack):
                return Grid(common([unit, beat]), beat, slack)
    if not rows.tick:
        return None
    ticks = np.gcd.reduce(np.rint(rows.times / rows.tick).astype(np.int64))
    beat = int(ticks) * exactly(rows.tick)
    return Grid(common([unit, beat]), beat, rows.tolerance)


def place(rows: Timeline, grid: Grid, needed: float = math.inf, most: float = math.inf) -> Samples:
    """`rows` on `grid`, each from the first sample that is not before its time.

    Rows that would share a sample get one each. After the sample `needed` the rest of the log is
    left out instead, as it is after `most` samples.
    """
    assert rows.times is not None
    step, times, usual = float(grid.step), rows.times, rows.usual
    if grid.beat:
        nearest = float(grid.beat) * np.rint(times / float(grid.beat))
        times = np.where(np.abs(times - nearest) <= grid.slack, nearest, times)
        usual = float(grid.beat) if abs(usual - grid.beat) <= 2 * grid.slack else usual
    slots, sources = _slots(times, step, rows.tolerance), np.arange(len(times))
    if not rows.hold:
        before = np.flatnonzero(np.diff(times) > GAP * usual + rows.tolerance)
        ends = np.maximum(_slots(times[before] + usual, step, rows.tolerance), slots[before] + 1)
        slots = np.insert(slots, before + 1, ends)
        sources = np.insert(sources, before + 1, _UNKNOWN)
    whole = True
    if not (np.diff(slots) > 0).all():
        slots, sources = _changes(rows.columns, slots, sources)
        shared = np.flatnonzero((np.diff(slots) <= 0) & (slots[:-1] > needed + 1))
        if shared.size:
            slots, sources, whole = slots[: shared[0] + 1], sources[: shared[0] + 1], False
        # The last row of an instant is the one that stands then, so the others go before it.
        order = np.arange(len(slots))
        slots = np.maximum(np.minimum.accumulate((slots - order)[::-1])[::-1], 0) + order
    if slots[-1] > (last := max(most, needed + 1)):
        kept, whole = int(np.searchsorted(slots, last, "right")), False
        slots, sources = slots[:kept], sources[:kept]
        if slots[-1] < last:
            slots, sources = np.append(slots, int(last)), np.append(sources, sources[-1])
    if slots[-1] > (limit := max(MAX_SAMPLES, 4 * len(rows))):
        raise TwtlError(
            f"the log would need more than {limit:,} samples: one every {step:.3g} s for "
            f"{slots[-1] * step:.6g} s. Check a part of it at a time"
        )
    starts = np.diff(sources, prepend=-2).astype(bool) & (sources != _UNKNOWN)
    moves = np.abs(slots[starts] * step - rows.times[sources[starts]])
    moved = float(moves.max(initial=0, where=(slots[starts] <= needed) & (moves > rows.tolerance)))
    each_a_sample = whole and len(slots) == len(rows) == slots[-1] + 1 and (sources >= 0).all()
    if each_a_sample and moves.max() <= max(grid.slack, rows.tolerance):
        return Samples(rows, grid.step, moved=moved)
    refined = rows.hold or abs(usual - step) > rows.tolerance or grid.beat != grid.step
    return Samples(rows, grid.step, slots, sources, whole, moved, refined)


def on_period(rows: Timeline, period: float | None) -> Samples:
    """`rows` with a sample every `period`, or by default at the step that they were logged at."""
    assert rows.times is not None
    if len(rows) < 2:
        return Samples(rows)
    steps = [exactly(period)] if period else beats(rows)
    grid = next(filter(None, (as_logged(rows, step) for step in steps)), None)
    if grid is None:
        if not period:
            raise TwtlError(UNEVEN)
        grid = replace(_exact(rows, steps[0]) or Grid(steps[0]), step=steps[0])
    assert rows.clock is not None
    signals = {
        name: x for name, x in rows.columns.items() if name.casefold() != rows.clock.name.casefold()
    }
    samples = place(replace(rows, columns=signals), grid)
    if samples.slots is not None and samples.sources is not None:
        real = samples.sources != _UNKNOWN
        early = rows.times[samples.sources[real]] - samples.slots[real] * float(grid.step)
        lost = (early > max(grid.slack, rows.tolerance)) | (-early >= grid.step - rows.tolerance)
        if lost.any():
            raise LineError(
                rows.lines[samples.sources[real][lost.argmax()]],
                f"at a period of {float(grid.step):g} s this row would have no sample of its own. "
                "Give a shorter period, or use check_log, which chooses one",
            )
    return replace(samples, rows=rows)


UNEVEN = (
    "the rows are not evenly spaced, so a step has no plain length. Give it with --period "
    "(in Python, period=)"
)


def _slots(times: Array, step: float, tolerance: float) -> Array:
    return np.asarray(np.ceil(times / step - min(max(tolerance / step, 1e-6), 0.25)), np.int64)


def _changes(columns: Columns, slots: Array, sources: Array) -> tuple[Array, Array]:
    """Without the rows that only repeat the one before, which need no sample of their own."""
    differs = (sources[1:] == _UNKNOWN) | (sources[:-1] == _UNKNOWN)
    for values in columns.values():
        new, old = values[sources[1:]], values[sources[:-1]]
        unequal = (new != old).reshape(len(new), -1).any(axis=1)
        differs |= unequal & ~(missing(new) & missing(old))
    kept = np.append(True, differs)
    kept[-1] |= slots[-1] > slots[kept][-1]
    return slots[kept], sources[kept]
