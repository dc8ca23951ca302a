"""The arithmetic-geometric mean that stands in for a minimum.

It needs two sums over its terms r: of log1p(r), which is -inf unless all are positive, and of
min(r, 0). Sums are only ever added to, so a tiny margin keeps its sign. Because r is at most 1,
short series give log1p and expm1 to full precision, and unlike calls they can be vectorised.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twtl._kernels.native import (
    Pointer,
    add_in_any_order,
    at,
    first,
    greater,
    inner,
    is_single,
    lesser,
    multiply_add,
    narrowed,
    outer,
)

SCRATCH = 4
"""The rows of scratch that `mean` needs."""

_INVERSE_FACTORIALS = np.array([1 / math.factorial(n) for n in range(18)])


@inner
def _add_lacks(lacks: Pointer, logs: Pointer, x: Pointer, n: int, factor: float) -> bool:
    """Add the terms `factor * x[:n]`, clipped, to `lacks`, and rule out `logs` where they must be.

    Returns whether all terms so far are positive anywhere.
    """
    zero, floor = narrowed(0, x), narrowed(-1, x)
    sign, nothing = narrowed(factor, x), narrowed(-np.inf, x)
    hope = nothing
    for i in range(n):
        r = sign * x[i]
        lacks[i] += greater(lesser(r, zero), floor)
        logs[i] = log = lesser(logs[i], zero if r > zero else nothing)
        hope = greater(hope, log)
    return bool(hope == zero)


@inner
def _add_logs(logs: Pointer, x: Pointer, n: int, factor: float) -> None:
    """Add log1p of the terms `factor * x[:n]`, clipped to [0, 1], to `logs`."""
    zero, one, two, sign = narrowed(0, x), narrowed(1, x), narrowed(2, x), narrowed(factor, x)
    degree = 7 if is_single(x) else 16
    for i in range(n):
        r = greater(lesser(sign * x[i], one), zero)
        # log1p(r) = 2 * atanh(z), for z = r / (2 + r)
        reciprocal = one / (two + r)
        square, series = (r * reciprocal) * (r * reciprocal), zero
        for power in range(degree):
            series = multiply_add(series, square, narrowed(2 / (2 * (degree - power) - 1), x))
        logs[i] += r * (reciprocal * series)


@inner
def _add(out: Pointer, a: Pointer, b: Pointer, n: int) -> None:
    for i in range(n):
        out[i] = a[i] + b[i]


@inner
def _sum_windows(out: Pointer, x: Pointer, spare: Pointer, n: int, width: int) -> None:
    """Set `out[i]` to the sum of `x[i : i + width]`. Overwrites `x` and `spare`."""
    if n == 1:
        total = x[0]
        for i in range(1, width):
            total = add_in_any_order(total, x[i])
        out[0] = total
        return
    for i in range(n):
        out[i] = 0
    size, covered = 1, 0
    while covered < width:  # x holds sums of `size` values: one is added for each bit of `width`
        if width & size:
            block = at(x, covered)
            for i in range(n):
                out[i] += block[i]
            covered += size
        if covered < width:
            _add(spare, x, at(x, size), n + width - 2 * size)
            x, spare, size = spare, x, 2 * size


@inner
def _finish(
    out: Pointer, sums: Pointer, n: int, terms: int, more: int, factor: float, geometric: bool
) -> None:
    """Set `out[i]` to `factor` times the mean of `terms + i * more` terms, from one kind of sums.

    Sums of logarithms only replace the means of terms that are all positive.
    """
    zero, one, sign = narrowed(0, out), narrowed(1, out), narrowed(factor, out)
    tiny = narrowed(2e-38 if is_single(out) else 3e-308, out)
    degree = 9 if is_single(out) else 17
    base, growth = narrowed(terms, out), narrowed(more, out)
    for i in range(0 if geometric else n):
        y = sums[i] / (base + growth * narrowed(np.int32(i), out))
        out[i] = sign * lesser(y, -tiny) if sums[i] < zero else zero
    for i in range(n if geometric else 0):
        y, series = sums[i] / (base + growth * narrowed(np.int32(i), out)), zero
        for power in range(degree):  # expm1(y) / y
            series = multiply_add(series, y, narrowed(_INVERSE_FACTORIALS[degree - power], out))
        before = out[i]
        out[i] = sign * lesser(greater(y * series, tiny), one) if y >= zero else before


@outer
def mean(
    out: NDArray[Any],
    source: NDArray[Any],
    scratch: NDArray[Any],
    planes: NDArray[Any],
    start: int,
    width: int,
    largest: bool,
) -> None:
    """Set `out[r, 0, i]` to the mean of `source[r, planes, start + i : start + i + width]`.

    Args:
        out: (rows, 1, n), contiguous.
        source: (rows, any, T), contiguous.
        scratch: (SCRATCH, n + width), contiguous.
        planes: Indices into the second axis of `source`. `~p` is the negative of plane `p`.
        start: The first index along the last axis of `source`.
        width: The samples in a mean. With 0, mean `i` is of all from `start` to `start + i`.
        largest: Whether the mean stands in for a maximum.
    """
    rows, _, n = out.shape
    _, depth, samples = source.shape
    length, pitch = n + max(width - 1, 0), scratch.shape[1]
    logs, lacks = first(scratch), at(first(scratch), pitch)
    spare, windows = at(logs, 2 * pitch), at(logs, 3 * pitch)
    terms, more = len(planes) * max(width, 1), 0 if width else len(planes)
    sign = -1.0 if largest else 1.0
    for row in range(rows):
        for i in range(length):
            logs[i] = 0
        for i in range(length):
            lacks[i] = 0
        positive = False
        for geometric in range(2):
            if geometric and not positive:
                break
            for index in range(len(planes)):
                plane = first(planes)[index]
                x = at(first(source), (row * depth + max(plane, ~plane)) * samples + start)
                if geometric:
                    _add_logs(logs, x, length, sign if plane >= 0 else -sign)
                else:
                    positive = _add_lacks(lacks, logs, x, length, sign if plane >= 0 else -sign)
            sums = logs if geometric else lacks
            if width > 1:
                _sum_windows(windows, sums, spare, n, width)
                sums = windows
            for i in range(1, 0 if width else n):
                sums[i] += sums[i - 1]
            _finish(at(first(out), row * n), sums, n, terms, more, sign, geometric == 1)
