"""Temporal relaxation (Vasile, Aksaray and Belta, 2017): how late a trace is, or how early."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from twtl._completion.completions import Completions
from twtl._completion.times import Box, Times
from twtl._completion.truths import Flags, Truths
from twtl._completion.windows import unshared, windows
from twtl._robustness.evaluator import Evaluator
from twtl._robustness.inputs import Table
from twtl._robustness.specification import Specification
from twtl._robustness.trace import Trace
from twtl._syntax.lengths import NEVER
from twtl._syntax.printer import show
from twtl._syntax.terms import walk
from twtl._syntax.tree import Forever, Node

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
    table = formula.evaluator.inputs.table(trace)
    shifts = reduce(np.maximum, [found.shifts for found in _relax_parts(formula, table)])
    return _given_back(shifts, bool(table.batch))


def lateness(formula: Specification, trace: Trace) -> list[WindowTiming]:
    """Each window outside a negation, once the deadlines have moved as far as `trace` needs."""
    table = formula.evaluator.inputs.table(trace)
    figures = [each for found in _relax_parts(formula, table) for each in _timings(found)]
    written = windows(formula.tree)
    if formula.endless:  # what is to be met once has come first
        rules = {id(w) for x in walk(formula.tree) if isinstance(x, Forever) for w in windows(x)}
        order = sorted(range(len(written)), key=lambda index: id(written[index]) in rules)
        figures = [figures[order.index(index)] for index in range(len(written))]
    return [
        WindowTiming(show(window), *(_given_back(x, bool(table.batch)) for x in own))
        for window, own in zip(written, figures, strict=True)
    ]


class _Relaxed(NamedTuple):
    """The `shifts` that `tree` needs on each trace, from its start in `starts`."""

    tree: Node
    truths: Truths
    shifts: NDArray[np.float64]
    starts: Times


def _relax_parts(formula: Specification, table: Table) -> Iterator[_Relaxed]:
    once, rules = formula.evaluator.conjuncts
    if once:
        yield _relax(once, table)
    for rule in rules:
        tree, truths = unshared(rule.written), Truths.of(rule, table)
        each = [
            _worst_start(tree, truths.part(np.array([row]), NEVER)) for row in range(table.rows)
        ]
        shifts, starts = np.array(each).reshape(-1, 2).T
        yield _Relaxed(tree, truths, shifts, starts.astype(np.int64))


def _timings(found: _Relaxed) -> list[tuple[NDArray[np.float64], ...]]:
    """The figures of a `WindowTiming`, for each window."""
    tree, truths, shifts, starts = found
    moved = np.clip(shifts, 0, truths.values.shape[-1]).astype(np.int64)
    figures = np.empty((len(windows(tree)), 4, len(shifts)))
    for first in np.unique(starts) if len(figures) else ():
        rows = np.flatnonzero(starts == first)
        some = truths.part(rows, _reach(tree, moved[rows]).max(), first)
        box = _shifted(tree, moved[rows], moved[rows])
        completions = Completions(tree, "eager", some, windows(tree))
        read = np.minimum(completions.length(tree, box.low, longest=True).ravel() + 1, some.lengths)
        for own, window, times in zip(
            figures, windows(tree), completions.timings(box), strict=True
        ):
            start, met = (t.ravel() for t in times)
            began = np.where(start <= read, start, np.nan) + first
            met_at = np.where(start <= read, np.where(met < read, met, np.inf), np.nan) + first
            own[:, rows] = np.broadcast_arrays(
                began, began + window.end, met_at, met_at - began - window.end
            )
    return list(map(tuple, figures))


def _worst_start(tree: Node, truths: Truths) -> tuple[float, int]:
    """For `always tree` on one trace: the shift, and the first start that needs it.

    It is the least that meets each violated start or, if there is none, that keeps each met one.
    """
    completions = Completions(tree, "eager", truths, windows(tree))
    samples, one = completions.samples, np.ones(1, bool)

    def box(least: float, greatest: float) -> Box:
        return _shifted(tree, *np.clip([[least], [greatest]], -NEVER, samples).astype(np.int64))

    hopeless = ~completions.each(box(0, 0), hopeful=True).possible.ravel()[:-1]
    if len(starts := np.flatnonzero(hopeless)):
        shift = _first_change(completions, one, starts, earlier=False).item()
    elif len(starts := np.flatnonzero(completions.each(box(0, 0)).first.ravel() < samples)):
        # Most starts ask for nothing, and hold under any shift.
        done = completions.each(box(-NEVER, 0))
        bound = starts[~(done.sure & (done.last < samples)).ravel()[starts]]
        starts = bound if len(bound) else starts[:1]
        shift = 1 - _first_change(completions, one, starts, earlier=True).item()
    else:
        return math.inf, 0
    lost = completions.each(box(shift - 1, shift - 1)).first.ravel()[starts] >= samples
    return shift, int(starts[lost.argmax()])


def _relax(formula: Evaluator, table: Table) -> _Relaxed:
    """A satisfied trace is read up to the horizon only, and any other to its end."""
    tree = unshared(formula.written)
    truths = Truths.of(formula, table.cut(0, tree.horizon + 1))
    shifts, zero = np.full(table.rows, np.inf), np.zeros(1, dtype=np.int64)
    for rows, some in _in_pieces(truths, np.arange(len(shifts)), tree.horizon + 1):
        completions = Completions(tree, "eager", some, windows(tree))
        satisfied = completions.whole(_shifted(tree, zero, zero)).first[:, 0] < some.lengths
        shifts[rows[satisfied]] = 1 - _first_change(completions, satisfied, earlier=True)
    late = np.flatnonzero((shifts == np.inf) & bool(windows(tree)))
    if len(late) and table.samples > tree.horizon + 1:
        truths = Truths.of(formula, table)
    # A long log is seldom late by much, so its beginning is tried first.
    samples = max(2 * tree.horizon, _CELLS)
    while len(late):
        for rows, some in _in_pieces(truths, late, samples):
            completions = Completions(tree, "eager", some, windows(tree))
            shifts[rows] = _first_change(completions, np.ones(len(rows), dtype=bool), earlier=False)
        late = late[(_reach(tree, shifts[late]) > samples) & (samples < table.samples)]
        samples *= 8
    return _Relaxed(tree, truths, shifts, np.zeros(table.rows, np.int64))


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


def _first_change(
    completions: Completions, rows: Flags, starts: Times | None = None, *, earlier: bool
) -> NDArray[np.float64]:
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
            done = completions.whole(_shifted(tree, -far, -near), starts)
            same = done.sure[:, 0] & (done.last[:, 0] < samples)
        else:
            same = completions.whole(_shifted(tree, near, far), starts).first[:, 0] >= samples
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
