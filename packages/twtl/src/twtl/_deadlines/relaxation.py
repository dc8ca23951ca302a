"""Temporal relaxation (Vasile, Aksaray and Belta, 2017): how late a trace is, or how early."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from twtl._deadlines.completion import NEVER, Box, Completions, Flags, Times
from twtl._deadlines.samples import Truths
from twtl._deadlines.windows import windows
from twtl._printer import show
from twtl._trace import Trace, read_trace
from twtl._tree import Node, signals

if TYPE_CHECKING:
    from twtl._formula import Formula


@dataclass(frozen=True)
class WindowTiming:
    """How one window fared. Each figure is a number, or for a batch an array of shape (batch,).

    `lateness` is `met_at - deadline`, so below zero it is time to spare. `met_at` and `lateness`
    are inf if the trace ends first, and every figure is NaN if the window never started.
    """

    window: str
    start: float | NDArray[np.float64]
    deadline: float | NDArray[np.float64]
    met_at: float | NDArray[np.float64]
    lateness: float | NDArray[np.float64]


def relaxation(formula: Formula, trace: Trace) -> float | NDArray[np.float64]:
    """The shift of every deadline that `trace` needs: above 0 if it is late, else its slack."""
    shifts, truths = _relax(formula, trace)
    return _given_back(shifts, truths.batched)


def lateness(formula: Formula, trace: Trace) -> list[WindowTiming]:
    """Each window outside a negation, once the deadlines have moved as far as `trace` needs."""
    shifts, _ = _relax(formula, trace)
    # A window that an alternative made needless may be met after the horizon.
    truths = Truths.of(formula, trace)
    samples = truths.values.shape[-1]
    moved = np.clip(shifts, 0, samples).astype(np.int64)
    completions = Completions(formula.plain, "eager", truths, windows(formula.plain))
    timings = completions.timings(_shifted(formula.plain, moved, moved))
    result = []
    for window, times in zip(windows(formula.tree), timings, strict=True):
        start, met = (np.broadcast_to(t.ravel(), shifts.shape) for t in times)
        began = np.where(start <= samples, start, np.nan)
        met_at = np.where(start <= samples, np.where(met < samples, met, np.inf), np.nan)
        figures = began, began + window.end, met_at, met_at - began - window.end
        result.append(
            WindowTiming(show(window), *(_given_back(f, truths.batched) for f in figures))
        )
    return result


def _relax(formula: Formula, trace: Trace) -> tuple[NDArray[np.float64], Truths]:
    """A satisfied trace is read up to the horizon only, and any other to its end."""
    tree = formula.plain
    truths = Truths.of(formula, trace, formula.horizon + 1)
    completions = Completions(tree, "eager", truths, windows(tree))
    zero = np.zeros(1, dtype=np.int64)
    satisfied = completions.whole(_shifted(tree, zero, zero)).first[:, 0] < truths.lengths
    shifts = np.full(len(satisfied), np.inf)
    if satisfied.any():
        shifts[satisfied] = 1 - _first_change(tree, truths.rows(satisfied), satisfied=True)
    if not satisfied.all() and windows(tree):
        if read_trace(trace, signals(tree))[1][-1] > formula.horizon + 1:
            truths = Truths.of(formula, trace)
        shifts[~satisfied] = _first_change(tree, truths.rows(~satisfied), satisfied=False)
    return shifts, truths


def _first_change(tree: Node, truths: Truths, *, satisfied: bool) -> NDArray[np.float64]:
    """The least distance that changes the verdict: earlier deadlines if `satisfied`, else later.

    A later deadline can lose a trace, so plain bisection would be wrong. This walks a binary tree
    of distances from the left, and skips each sub-tree over which the verdict cannot change.
    """
    completions = Completions(tree, "eager", truths, windows(tree))
    samples = truths.values.shape[-1]
    farthest = max((w.end + 1 for w in windows(tree)), default=0) if satisfied else samples
    distance = np.zeros_like(truths.lengths)
    width = np.full_like(distance, 1 << farthest.bit_length())
    searching: Flags = np.ones(len(distance), dtype=bool)
    while searching.any():
        near, far = distance, distance + width - 1
        if satisfied:
            done = completions.whole(_shifted(tree, -far, -near))
            same = done.sure[:, 0] & (done.last[:, 0] < samples)
        else:
            same = completions.whole(_shifted(tree, near, far)).first[:, 0] >= samples
        searching &= same | (width > 1)
        distance = np.where(searching & same, distance + width, distance)
        width = np.maximum(np.where(same, distance & -distance, width) // 2, 1)
        searching &= distance <= farthest
    return np.where(distance <= farthest, distance, np.inf)


def _shifted(tree: Node, least: Times, greatest: Times) -> Box:
    """One box for each trace, of every deadline moved by `least` to `greatest`."""
    ends = np.array([window.end for window in windows(tree)], dtype=np.int64)
    return Box(*(np.minimum(ends + shift[:, None, None], NEVER) for shift in (least, greatest)))


def _given_back(figures: NDArray[np.float64], batched: bool) -> Any:
    if batched:
        return figures
    return int(figures[0]) if math.isfinite(figures[0]) else float(figures[0])
