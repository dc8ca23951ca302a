"""The table of the semantics on intervals, for samples that are not known.

Here a margin of zero counts as `TIE` or its negative, so that the sign of a bound is a verdict.
"""

import math
from typing import TypeAlias

import numpy as np

from twtl._errors import TwtlError
from twtl._kernels.online import TIE
from twtl._limits import MAX_WORKSPACE
from twtl._robustness.evaluator import Evaluator
from twtl._robustness.inputs import Table
from twtl._robustness.many_lengths import ManyLengths
from twtl._robustness.trace import Array

Interval: TypeAlias = tuple[float, float]

UNBOUNDED = (-math.inf, math.inf)


def margin_bounds(
    formula: Evaluator, table: Table, samples: int, *, gaps: bool, later: Interval = UNBOUNDED
) -> Array:
    """Lower and upper bounds on the first `samples` margins: (atoms, rows, 2, samples).

    With `gaps` a NaN may be anything. Past the table's end, the bounds are `later`.
    """
    affordable(max(len(formula.atoms), 1) * table.rows * 2 * samples)
    table = table.cut(0, samples)
    margins = formula.margins_with_gaps(table) if gaps else formula.margins(table)
    ends = padded(formula.break_ties(margins.astype(float), TIE), samples, later)
    if gaps:
        np.copyto(ends, np.array(UNBOUNDED)[:, None], where=np.isnan(ends))
    return ends


def padded(margins: Array, samples: int, later: Interval = UNBOUNDED) -> Array:
    """Known `margins`, (atoms, rows, seen), as bounds that go on as `later` up to `samples`."""
    atoms, rows, seen = margins.shape
    ends = np.empty((atoms, rows, 2, samples))
    ends[..., :seen] = margins[:, :, None]
    ends[..., 0, seen:], ends[..., 1, seen:] = later
    return ends


def robustness_bounds(formula: Evaluator, margins: Array) -> Array:
    """From `margin_bounds`, bounds on R from each start that has room: (2, rows, starts)."""
    atoms, rows, _, samples = margins.shape
    pairs, horizon = margins.reshape(atoms, 2 * rows, samples), formula.tree.horizon
    if samples <= horizon or not rows:
        return np.empty((2, rows, max(samples - horizon, 0)))
    parts = ManyLengths(pairs, formula.atoms, formula.semantics, paired=True)
    bounds = parts.signal(formula.tree, horizon, 0, samples - horizon)
    return bounds.reshape(rows, 2, samples - horizon).swapaxes(0, 1)


def with_verdicts(bounds: Array) -> Array:
    """From bounds of shape (2, rows): those bounds as users see them, and a row of verdicts."""
    verdicts = (bounds[0] > 0).astype(float) - (bounds[1] < 0)
    return np.vstack([untied(bounds), verdicts])


def untied(bounds: Array) -> Array:
    """`bounds` with zero for a tie."""
    return np.where(abs(bounds) == TIE, 0.0, bounds)


def affordable(values: int) -> int:
    """`values`, if a monitor may keep so many."""
    if 8 * values > MAX_WORKSPACE:
        raise TwtlError(
            f"monitoring this formula would take {8 * values / 2**30:,.1f} GiB, and the limit is "
            f"{MAX_WORKSPACE / 2**30:g} GiB. Use fewer streams, or shorter holds and windows"
        )
    return values
