"""The grid on which a log is judged, and the formula and the trace on that grid."""

import math
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from twtl._check.task import Task
from twtl._errors import TwtlError
from twtl._formula import Formula
from twtl._robustness.trace import boolean_in_arithmetic
from twtl._syntax.terms import Signal, walk
from twtl._syntax.tree import And, Concat, Node, Within, subformulas
from twtl._tables.grid import (
    UNEVEN,
    Grid,
    Samples,
    as_logged,
    beats,
    common,
    exactly,
    fitted,
    place,
)
from twtl._tables.table import LineError, UnclearError
from twtl._tables.timeline import Columns, Timeline, missing

_FEWEST, _MOST = 100_000, 2_000_000
"""The samples that are spent on a log whose rows are not on any grid."""


@dataclass(frozen=True)
class Sampled:
    formula: Formula
    samples: Samples

    @cached_property
    def trace(self) -> Columns:
        # A formula of constants reads no signal, but still needs the trace's length.
        return self.samples.trace() or {"": np.zeros(len(self.samples))}

    @cached_property
    def state(self) -> Any:
        """What a monitor says after these samples."""
        return self.formula.bounds(self.trace, gaps=True)


def sample(task: Task, rows: Timeline) -> Sampled:
    """`task` and `rows` on one grid."""
    for node in walk(task.outline.plain):
        # With a gap, truth values are numbers to the formula, so it would not notice.
        if isinstance(node, Signal) and node.name in rows.truths:
            raise boolean_in_arithmetic(node.name)
    if rows.clock:
        sampled = _by_clock(task, rows)
    elif not len(rows) and task.in_seconds and not task.period:
        step = common(task.lengths(Fraction(1))) / (1000 if task.stepwise else 1) or Fraction(1)
        sampled = Sampled(task.on_grid(step, step), Samples(rows))
    else:
        sampled = Sampled(
            task.by_rows, Samples(rows, exactly(task.period) if task.period else None)
        )
    if not rows.hold:
        _refuse_empty_cells(sampled)
    return sampled


def _by_clock(task: Task, rows: Timeline) -> Sampled:
    assert rows.times is not None
    period = exactly(task.period) if task.period else None
    if any(length < rows.spread for length in task.lengths(period or exactly(rows.usual or 1))):
        raise UnclearError(
            f"rows share stamps that are {rows.spread:g} s apart, which cannot time a shorter "
            "duration. If the rows are evenly spaced, give the seconds between them with --period "
            "(in Python, period=)"
        )
    reach = task.reach(period or exactly(rows.usual or 1))
    # Rows after the horizon serve only to say how late a trace is, and must not sway a sequence.
    useful = math.inf if task.outline.endless else reach * (1 if task.stepwise else 4)
    near = rows[: int(np.searchsorted(rows.times, useful, "right")) + 1]
    if len(near) > 1 and rows.times[len(near) - 1] > useful + rows.usual:
        near = near[:-1]

    def on(grid: Grid, length: Fraction) -> Sampled:
        formula = task.on_grid(grid.step, length)
        needed = math.inf if formula.endless else formula.horizon
        return Sampled(formula, place(rows, grid, needed, max(_MOST // 2, 2 * len(rows))))

    def refined() -> Sampled:
        length = period or exactly(rows.usual or 1)
        span = min(float(rows.times[-1]), useful) if rows.times is not None else 0
        return on(_fine_grid(task, near, length, reach, span), length)

    if not (grid := _own_grid(task, near, period)):
        if task.in_steps and not period:
            raise UnclearError(UNEVEN)
        sampled = refined()
        if task.outline.lookback and len(rows) > 1 and sampled.samples.step != period:
            raise UnclearError(
                "prev(x) is x one sample earlier, and this log's rows are not evenly spaced "
                "samples. Give --hold and a --period that its stamps lie on, or count rows with "
                "--no-clock"
            )
        return sampled
    sampled = on(grid, period or grid.step)
    # Jitter is rounded away, but never so as to excuse a deadline that the clock says was missed.
    if sampled.samples.moved and task.in_seconds and not (task.stepwise or task.in_steps):
        with suppress(TwtlError):
            if sampled.state.verdict is not False and (exact := refined()).state.verdict is False:
                return exact
    return sampled


def _own_grid(task: Task, rows: Timeline, period: Fraction | None) -> Grid | None:
    """The grid on which each row is a sample, where the user or the formula asks for one."""
    counted = task.in_steps and not period
    if rows.hold and not counted:
        return None
    steps = [period] if period else []
    steps += beats(rows) if counted or task.stepwise else []
    for step in steps or [Fraction(1)] * counted:
        if not common(task.lengths(period or step)) % step and (grid := as_logged(rows, step)):
            return grid
    return None


def _fine_grid(task: Task, rows: Timeline, period: Fraction, reach: float, span: float) -> Grid:
    lengths = task.lengths(period)
    if not lengths and not task.stepwise:  # only the order of the rows matters
        step = exactly(rows.usual or 1)
        unit = step * max(math.ceil(span / step / max(_MOST, 2 * len(rows))), 1)
        return fitted(rows, unit, span, 2 * len(rows), math.inf)
    shortest = min(float(min(lengths, default=period)), span or math.inf)
    # A stamp says when a held value changed, but of other values only when they were looked at.
    sparse = rows.hold and rows.usual > shortest / 5
    precision = max(shortest / 100, 0 if sparse else min(rows.usual / 2, shortest / 10))
    span = max(span, reach / 4)
    budget = max(min(max(1000 * span / shortest, _FEWEST), _MOST), 2 * len(rows))
    budget = min(budget, _affordable(task.outline, span / (reach or 1)))
    # A log that is written on change keeps the period that it was sampled at, if that is given.
    kept = bool(rows.hold and task.period)
    unit = common([*lengths, period] if kept or not lengths else lengths)
    grid = fitted(rows, unit, span, budget, precision)
    if task.stepwise and not (kept and grid.step == period):
        # The next stage starts at once, and not after a step that the stamps happen to share.
        grid = fitted(rows, unit, span, budget, precision, finest=True)
    return grid


def _affordable(formula: Formula, horizons: float) -> float:
    """The samples that take about a second, where the cost grows faster than they do."""
    if formula.semantics == "window":
        return math.inf
    horizon = (math.inf, math.inf, math.inf, 1500, 200)[min(_nesting(formula.plain), 4)]
    if formula.endless:
        horizon = min(horizon, math.sqrt(1e8 / max(horizons, 1)))
    return horizon * horizons


def _nesting(node: Node) -> int:
    """Up to 2 where one start costs O(H), 3 where it costs O(H^2), and 4 beyond."""
    below = max(map(_nesting, subformulas(node)), default=0)
    if isinstance(node, Within):
        return min(below, 2) + 2 if below else 1
    if isinstance(node, Concat):
        return max(below, 2 + any(isinstance(x, And) and not x.is_state for x in node.parts))
    return below


def _refuse_empty_cells(sampled: Sampled) -> None:
    samples, formula = sampled.samples, sampled.formula
    for name in formula.signals:
        empty = missing(samples.rows.columns[name])
        if empty.any():
            index = samples.first_sample(row := int(empty.argmax()))
            if index < len(samples) and (formula.endless or index <= formula.horizon):
                raise LineError(
                    samples.rows.lines[row],
                    f"signal {name!r} is NaN or missing at index {row}. If a value stands until "
                    "the next one, give --hold (in Python, hold=True)",
                )
