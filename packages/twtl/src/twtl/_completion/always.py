"""An endless formula on a trace that ends.

Each start has a monitor's bounds. `always f` is violated if some start certainly is. Otherwise it
is satisfied, provided that some start has settled. Its robustness is the least upper bound.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from twtl._completion.completions import Completions
from twtl._completion.times import NO_BOX
from twtl._completion.truths import Flags, Truths
from twtl._kernels.online import TIE
from twtl._monitor.monitor import results_after
from twtl._robustness.evaluator import Evaluator
from twtl._robustness.inputs import Table
from twtl._robustness.intervals import (
    margin_bounds,
    padded,
    robustness_bounds,
    untied,
    with_verdicts,
)
from twtl._robustness.mean import MeanRobustness, mean_over_starts
from twtl._robustness.trace import Array
from twtl._syntax.terms import walk
from twtl._syntax.tree import Concat

_PIECE = 1 << 16
"""The starts that are timed at once, to stay in the cache."""


class Outcome(NamedTuple):
    """`always f` on one trace that may have gaps. What it lacks is None.

    Attributes:
        lower, upper: Bounds on the robustness. They differ where the verdict is open or in a gap.
        start: The first start that is violated, or else the first that a gap leaves open, or else
            the one with the least robustness.
        open_from: The first start that the trace's end leaves open.
    """

    lower: float
    upper: float
    verdict: bool | None
    start: int
    open_from: int | None


def satisfied(formula: Evaluator, table: Table) -> Flags:
    """The verdicts, (rows,)."""
    once, rules = formula.conjuncts
    verdicts = [_satisfied(rule, table) for rule in rules]
    if once:
        verdicts.append(once.robustness(table, tie=1.0)[:, 0] > 0)
    return reduce(np.logical_and, verdicts)


def robustness(formula: Evaluator, table: Table, *, every_start: bool = False) -> Array:
    """As `Evaluator.robustness`."""
    once, rules = formula.conjuncts
    count = max(table.samples - formula.tree.horizon, 0) if every_start else 1
    values = [once.robustness(table, every_start=every_start)[:, :count]] if once else []
    for rule in rules:
        whole, (lower, upper) = rule.robustness(table, every_start=True), _last_starts(rule, table)
        least = untied(upper).min(axis=1, keepdims=True, initial=np.inf).astype(table.dtype)
        if every_start:
            whole = np.minimum.accumulate(whole[:, ::-1], axis=1)[:, ::-1][:, :count]
        elif whole.shape[1]:
            whole = whole.min(axis=1, keepdims=True)
        else:
            whole = np.where(_settled(lower, upper)[:, None], least, -np.inf)
        values.append(np.minimum(whole, least))
    return reduce(np.minimum, values)


def mean_robustness(formula: Evaluator, scaled: Array) -> Array:
    """(rows,), from scaled margins (rows, atoms, T). An open start counts with its upper bound."""
    once, rules = formula.conjuncts
    rows, _, samples = scaled.shape
    means = []
    for part in filter(None, [once, *rules]):
        own = np.ascontiguousarray(scaled[:, [formula.atoms.index(a) for a in part.atoms]])
        horizon, read = part.tree.horizon, (part.written, part.atoms, part.semantics)
        if part is once:
            length = min(samples - 1, horizon)
            means.append(MeanRobustness(*read, length)(own[..., : length + 1].copy())[:, 0])
            continue
        count = max(samples - horizon, 0)
        last = part.break_ties(own[..., count:].swapaxes(0, 1).astype(float), TIE)
        lower, upper = robustness_bounds(part, padded(last, samples - count + horizon))
        terms = [np.clip(untied(upper), -1, 1).astype(scaled.dtype)]
        if count:
            terms.append(MeanRobustness(*read, horizon, count)(own))
        judged = _settled(lower, upper) | bool(count)
        means.append(np.where(judged, mean_over_starts(np.hstack(terms)) if samples else -1, -1))
    return mean_over_starts(np.stack(means, axis=1).astype(scaled.dtype)).reshape(rows)


def results_so_far(formula: Evaluator, table: Table, *, gaps: bool) -> Array:
    """What a monitor would say, which waits for a violation: bounds and verdicts, (3, rows)."""
    once, rules = formula.conjuncts
    results = [results_after(once, table, gaps=gaps)] if once else []
    for rule in rules:
        upper = _each_start(rule, table, gaps)[1].min(axis=1, initial=np.inf)
        results.append(with_verdicts(np.array([np.full_like(upper, -np.inf), upper])))
    return reduce(np.minimum, results)


def outcome(rule: Evaluator, table: Table, *, gaps: bool) -> Outcome:
    """`always rule` on the one trace of `table`."""
    lower, upper = _each_start(rule, table, gaps)[:, 0]
    hoped = upper
    if gaps:  # Lower bounds that count gaps against the rule, and what follows the trace for it.
        samples, later = table.samples + rule.tree.horizon, (np.inf, -np.inf)
        margins = margin_bounds(rule, table, samples, gaps=True, later=later)
        hoped = robustness_bounds(rule, margins)[0, 0]
        if (hoped < 0).any() and any(isinstance(x, Concat) for x in walk(rule.tree)):
            # Bounds leave a sequence open if a stage may have been met in a gap. Times can tell.
            times = Completions(rule.tree, rule.semantics, Truths.of(rule, table, gaps=True))
            met = times.each(NO_BOX).sure.ravel()[:-1]
            lower, hoped = (np.where(met, np.maximum(x, TIE), x) for x in (lower, hoped))
    low, high = hoped.min(initial=np.inf), upper.min(initial=np.inf)
    if not _settled(lower, upper):
        low = -np.inf
    verdict = False if high < 0 else True if low > 0 else None
    marked = upper < 0 if high < 0 else hoped < 0 if verdict is None else upper == high
    left_open = (lower < 0) & (hoped > 0)
    start, open_from = (int(x.argmax()) if x.any() else None for x in (marked, left_open))
    low, high = untied(np.array([low, high])).tolist()
    return Outcome(low, high, verdict, start or 0, open_from)


def _satisfied(rule: Evaluator, table: Table) -> Flags:
    horizon = rule.tree.horizon
    if table.samples <= horizon:
        lower, upper = _last_starts(rule, table)
        return np.asarray((upper > 0).all(axis=1) & _settled(lower, upper))
    if rule.unrolled:
        kept = rule.robustness(table, every_start=True, tie=1.0).min(axis=1) > 0
        return kept & (_last_starts(rule, table)[1] > 0).all(axis=1)  # type: ignore[no-any-return]
    # Completion times cost the same at any horizon. The robustness of this shape does not.
    kept, size = np.ones(table.rows, bool), max(_PIECE // max(table.rows, 1), 8 * horizon, 1)
    for first in range(0, table.samples - horizon, size):
        piece = table.cut(first, first + size + horizon)
        times = Completions(rule.tree, rule.semantics, Truths.of(rule, piece))
        possible = times.each(NO_BOX, hopeful=True).possible[:, 0, :-1]
        kept &= possible[:, : piece.samples - horizon].all(axis=1)
    # One way of going on has been tried for the open starts. Where it fails, bounds decide.
    if (kept & ~possible.all(axis=1)).any():
        kept &= (_last_starts(rule, table)[1] > 0).all(axis=1)
    return kept


def _each_start(rule: Evaluator, table: Table, gaps: bool) -> Array:
    """Bounds with ties from every start: (2, rows, samples)."""
    if gaps:
        samples = table.samples + rule.tree.horizon
        return robustness_bounds(rule, margin_bounds(rule, table, samples, gaps=True))
    whole = rule.robustness(table, every_start=True).astype(float, copy=False)
    if not whole.all():
        kept = rule.robustness(table, every_start=True, tie=1.0) > 0
        whole = np.where(whole, whole, np.where(kept, TIE, -TIE))
    return np.concatenate([np.broadcast_to(whole, (2, *whole.shape)), _last_starts(rule, table)], 2)


def _last_starts(rule: Evaluator, table: Table) -> Array:
    """Bounds with ties from the starts that have less than a horizon after them."""
    horizon = rule.tree.horizon
    last = table.cut(max(table.samples - horizon, 0))
    return robustness_bounds(rule, margin_bounds(rule, last, last.samples + horizon, gaps=False))


def _settled(lower: Array, upper: Array) -> Flags:
    return np.asarray(((lower > 0) | (upper < 0)).any(axis=-1))
