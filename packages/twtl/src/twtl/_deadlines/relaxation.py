"""Temporal relaxation (Vasile, Aksaray and Belta, 2017): how late a trace is, or how early."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twtl._completion.completions import Box, Completions, Flags, Times
from twtl._completion.truths import Truths
from twtl._completion.windows import unshared, windows
from twtl._robustness.specification import Specification
from twtl._robustness.trace import Trace, read_trace
from twtl._syntax.lengths import NEVER
from twtl._syntax.printer import show
from twtl._syntax.tree import Node

_CELLS = 1 << 18
"""The samples that are worked on at once, where traces are short enough."""


@dataclass(frozen=True)
class WindowTiming:
    """How one window fared. Each figure is a number, or for a batch an array of shape (batch,).

    `lateness` is `met_at - deadline`, so below zero it is time to spare. `met_at` and `lateness`
    are inf if the trace or the relaxed formula's horizon ends first. Every figure is NaN if the
    window never started.
    """

    window: str
    start: float | NDArray[np.float64]
    deadline: float | NDArray[np.float64]
    met_at: float | NDArray[np.float64]
    lateness: float | NDArray[np.float64]


def relaxation(formula: Specification, trace: Trace) -> Any:
    """The shift of every deadline that `trace` needs: above 0 if it is late, else its slack."""
    shifts, truths = _relax(formula, trace)
    return _given_back(shifts, truths.batched)


def lateness(formula: Specification, trace: Trace) -> list[WindowTiming]:
    """Each window outside a negation, once the deadlines have moved as far as `trace` needs."""
    tree = unshared(formula.plain)
    shifts, truths = _relax(formula, trace)
    moved = np.clip(shifts, 0, truths.values.shape[-1]).astype(np.int64)
    truths = truths.part(np.arange(len(moved)), _reach(tree, moved).max(initial=0))
    box = _shifted(tree, moved, moved)
    completions = Completions(tree, "eager", truths, windows(tree))
    read = np.minimum(completions.length(tree, box.low, longest=True).ravel() + 1, truths.lengths)
    result = []
    for window, times in zip(windows(formula.tree), completions.timings(box), strict=True):
        start, met = (t.ravel() for t in times)
        began = np.where(start <= read, start, np.nan)
        met_at = np.where(start <= read, np.where(met < read, met, np.inf), np.nan)
        figures = began, began + window.end, met_at, met_at - began - window.end
        result.append(
            WindowTiming(show(window), *(_given_back(f, truths.batched) for f in figures))
        )
    return result


def _relax(formula: Specification, trace: Trace) -> tuple[NDArray[np.float64], Truths]:
    """A satisfied trace is read up to the horizon only, and any other to its end."""
    tree = unshared(formula.plain)
    truths = Truths.of(formula, trace, formula.horizon + 1)
    shifts = np.full(len(truths.lengths), np.inf)
    zero = np.zeros(1, dtype=np.int64)
    for rows, some in _in_pieces(truths, np.arange(len(shifts)), formula.horizon + 1):
        completions = Completions(tree, "eager", some, windows(tree))
        satisfied = completions.whole(_shifted(tree, zero, zero)).first[:, 0] < some.lengths
        shifts[rows[satisfied]] = 1 - _first_change(completions, satisfied, earlier=True)
    late = np.flatnonzero(shifts == np.inf)
    if not len(late) or not windows(tree):
        return shifts, truths
    length = read_trace(trace, formula.signals)[1][-1]
    if length > formula.horizon + 1:
        truths = Truths.of(formula, trace)
    # A long log is seldom late by much, so its beginning is tried first.
    samples = max(2 * formula.horizon, _CELLS)
    while len(late):
        for rows, some in _in_pieces(truths, late, samples):
            completions = Completions(tree, "eager", some, windows(tree))
            shifts[rows] = _first_change(completions, np.ones(len(rows), dtype=bool), earlier=False)
        late = late[(_reach(tree, shifts[late]) > samples) & (samples < length)]
        samples *= 8
    return shifts, truths


def _reach(tree: Node, shifts: NDArray[Any]) -> Any:
    """No fewer samples than `tree` reads under each of `shifts`."""
    return tree.horizon + 1 + len(windows(tree)) * shifts


def _in_pieces(
    truths: Truths, rows: NDArray[np.intp], samples: int
) -> Iterator[tuple[NDArray[np.intp], Truths]]:
    height = max(_CELLS // (min(samples, truths.values.shape[-1]) + 1), 1)
    for first in range(0, len(rows), height):
        some = rows[first : first + height]
        yield some, truths.part(some, samples)


def _first_change(completions: Completions, rows: Flags, *, earlier: bool) -> NDArray[np.float64]:
    """For `rows`, the least move of the deadlines, `earlier` or later, that changes the verdict.

    A later deadline can lose a trace, so plain bisection would be wrong. This walks a binary tree
    of distances from the left, and skips each sub-tree over which the verdict cannot change.
    """
    tree, samples = completions.tree, completions.samples
    farthest = max((w.end + 1 for w in windows(tree)), default=0) if earlier else samples
    distance = np.zeros(len(rows), dtype=np.int64)
    width = np.full_like(distance, 1 << farthest.bit_length())
    searching = rows.copy()
    while searching.any():
        near, far = distance, distance + width - 1
        if earlier:
            done = completions.whole(_shifted(tree, -far, -near))
            same = done.sure[:, 0] & (done.last[:, 0] < samples)
        else:
            same = completions.whole(_shifted(tree, near, far)).first[:, 0] >= samples
        searching &= same | (width > 1)
        distance = np.where(searching & same, distance + width, distance)
        width = np.maximum(np.where(same, distance & -distance, width) // 2, 1)
        searching &= distance <= farthest
    return np.where(distance <= farthest, distance, np.inf)[rows]


def _shifted(tree: Node, least: Times, greatest: Times) -> Box:
    """One box for each trace, of every deadline moved by `least` to `greatest`."""
    ends = np.array([window.end for window in windows(tree)], dtype=np.int64)
    return Box(*(np.minimum(ends + shift[:, None, None], NEVER) for shift in (least, greatest)))


def _given_back(figures: NDArray[np.float64], batched: bool) -> Any:
    if batched:
        return figures
    return int(figures[0]) if math.isfinite(figures[0]) else float(figures[0])
