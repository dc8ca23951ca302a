"""Kernels on profiles: R(f, i, j) for each start i and a range of ends j."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from twtl._kernels.native import at, first, greater, lesser, narrowed, outer


@outer
def follow_signal(out: NDArray[Any], weights: NDArray[Any], signal: NDArray[Any]) -> None:
    """Set `out[r, i, k]` to the greatest `min(weights[r, i, q], signal[r, i + q])` for q <= k.

    All three are contiguous. `weights` is at least as wide as `out`.
    """
    rows, starts, n = out.shape
    for row in range(rows):
        for start in range(starts):
            line = row * starts + start
            target, weight = at(first(out), line * n), at(first(weights), line * weights.shape[2])
            value = at(first(signal), row * signal.shape[1] + start)
            best = narrowed(-np.inf, target)
            for k in range(n):
                best = greater(best, lesser(weight[k], value[k]))
                target[k] = best


@outer
def follow_table(
    out: NDArray[Any],
    weights: NDArray[Any],
    table: NDArray[Any],
    begin: int,
    end: int,
    skipped: int,
) -> None:
    """Raise `out[r, i, k + q - skipped]` to `min(weights[r, i, k], table[r, i + k - begin, q])`.

    k runs from `begin` to before `end`. Rows of `table` never fall, and what would land before
    `out` raises its first entry. All three are contiguous.
    """
    rows, starts, n = out.shape
    _, entries, width = table.shape
    for row in range(rows):
        for start in range(starts):
            line = row * starts + start
            for k in range(begin, end):
                weight = first(weights)[line * weights.shape[2] + k]
                q = min(max(skipped - k, 0), width - 1)
                ahead = max(k + q - skipped, 0)
                target = at(first(out), line * n + ahead)
                value = at(first(table), (row * entries + start + k - begin) * width + q)
                for i in range(min(width - q, n - ahead)):
                    target[i] = greater(target[i], lesser(weight, value[i]))


@outer
def first_completions(out: NDArray[Any], profile: NDArray[Any], other: NDArray[Any]) -> None:
    """Set `out[..., k]` to `min(profile[..., k], -other[..., k - 1])`. All are contiguous."""
    n = out.shape[2]
    for line in range(out.shape[0] * out.shape[1]):
        target, now = at(first(out), line * n), at(first(profile), line * n)
        before = at(first(other), line * n)
        target[0] = now[0]
        for k in range(1, n):
            target[k] = lesser(now[k], -before[k - 1])


@outer
def cut_by_guard(out: NDArray[Any], weights: NDArray[Any], guard: NDArray[Any]) -> None:
    """Cut `out[r, i, k]` to the best `min(weights[r, i, q], *guard[r, i + q : i + k])`, q <= k.

    All three are contiguous.
    """
    rows, starts, n = out.shape
    given = weights.shape[2]
    for row in range(rows):
        for start in range(starts):
            line = row * starts + start
            target, weight = at(first(out), line * n), at(first(weights), line * given)
            margin = at(first(guard), row * guard.shape[1] + start)
            best = narrowed(-np.inf, target)
            for k in range(n):
                best = greater(best, weight[k]) if k < given else best
                target[k] = lesser(target[k], best)
                best = lesser(best, margin[k])
