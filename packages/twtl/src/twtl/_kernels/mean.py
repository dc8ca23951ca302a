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

SCRATCH = 5
"""The rows of scratch that `mean` needs."""

_INVERSE_FACTORIALS = np.array([1 / math.factorial(n) for n in range(18)])


@inner
def _add_terms(logs: Pointer, lacks: Pointer, x: Pointer, n: int, factor: float) -> None:
    """Add the terms `factor * x[:n]`, clipped to [-1, 1], to both sums."""
    zero, one, two = narrowed(0, x), narrowed(1, x), narrowed(2, x)
    sign, nothing = narrowed(factor, x), narrowed(-np.inf, x)
    degree = 7 if is_single(x) else 16
    for i in range(n):
        r = greater(lesser(sign * x[i], one), -one)
        # log1p(r) = 2 * atanh(z), for z = r / (2 + r)
        reciprocal = one / (two + r)
        square, series = (r * reciprocal) * (r * reciprocal), zero
        for power in range(degree):
            series = multiply_add(series, square, narrowed(2 / (2 * (degree - power) - 1), x))
        logs[i] += r * (reciprocal * series) if r > zero else nothing
        lacks[i] += lesser(r, zero)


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
    out: Pointer, logs: Pointer, lacks: Pointer, n: int, terms: int, more: int, factor: float
) -> None:
    """Set `out[i]` to `factor` times the mean of `terms + i * more` terms with these sums."""
    zero, one, sign = narrowed(0, out), narrowed(1, out), narrowed(factor, out)
    tiny = narrowed(2e-38 if is_single(out) else 3e-308, out)
    degree = 9 if is_single(out) else 17
    base, growth = narrowed(terms, out), narrowed(more, out)
    for i in range(n):
        share = one / (base + growth * narrowed(np.int32(i), out))
        y, series = logs[i] * share, zero
        for power in range(degree):  # expm1(y) / y
            series = multiply_add(series, y, narrowed(_INVERSE_FACTORIALS[degree - power], out))
        geometric = lesser(greater(y * series, tiny), one)
        arithmetic = lesser(lacks[i] * share, -tiny) if lacks[i] < zero else zero
        out[i] = sign * (geometric if logs[i] >= zero else arithmetic) + zero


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
    spare = at(logs, 2 * pitch)
    log_sums, lack_sums = (at(logs, 3 * pitch), at(logs, 4 * pitch)) if width > 1 else (logs, lacks)
    sign = -1.0 if largest else 1.0
    for row in range(rows):
        for i in range(length):
            logs[i] = 0
        for i in range(length):
            lacks[i] = 0
        for index in range(len(planes)):
            plane = first(planes)[index]
            x = at(first(source), (row * depth + max(plane, ~plane)) * samples + start)
            _add_terms(logs, lacks, x, length, sign if plane >= 0 else -sign)
        if width > 1:
            _sum_windows(log_sums, logs, spare, n, width)
            _sum_windows(lack_sums, lacks, spare, n, width)
        for i in range(1, 0 if width else n):
            logs[i] += logs[i - 1]
            lacks[i] += lacks[i - 1]
        terms, more = len(planes) * max(width, 1), 0 if width else len(planes)
        _finish(at(first(out), row * n), log_sums, lack_sums, n, terms, more, sign)
