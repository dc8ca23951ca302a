"""The interpreter of programs over whole traces, one cache-sized tile at a time."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import from_dtype, types
from numpy.typing import NDArray

from twtl._kernels.native import (
    LANES,
    Pointer,
    address_of,
    at,
    brief,
    entry_point,
    extreme,
    first,
    greater,
    inner,
    lesser,
    load,
    located,
    outer,
    store,
)
from twtl._kernels.pointwise import (
    CHECK,
    COLUMNS,
    NEGATE,
    OP,
    OUT,
    SHIFT,
    SLIDE_MIN,
    SPAN,
    UNTIL,
    WIDTH,
    A,
    B,
    K,
    L,
    pointwise,
)


@inner
def _of_four(out: Pointer, x: Pointer, n: int, step: int, last: int, largest: bool) -> None:
    """The extremum of `x` at the shifts 0, `step`, 2 * `step` and `last`."""
    b, c, d = at(x, min(step, last)), at(x, min(2 * step, last)), at(x, last)
    for i in range(n):
        out[i] = extreme(extreme(x[i], b[i], largest), extreme(c[i], d[i], largest), largest)


@inner
def _by_blocks(
    out: Pointer, fours: Pointer, n: int, width: int, largest: bool, suffixes: Pointer
) -> None:
    """Van Herk's method on vectors, from the extrema of four values. `n` is at least four.

    The windows of a block share a core, to which each adds a suffix on the left and a prefix on the
    right. So the cost does not depend on the width.
    """
    done, last = 0, width - LANES
    while done < n:
        done = min(done, n - LANES)  # the last few outputs overlap those before
        count = min(width, n - done) // LANES * LANES
        target, x = at(out, done), at(fours, done)
        best = load(x, count - LANES)
        for i in range(count, last, LANES):
            best = extreme(best, load(x, i), largest)
        for i in range(count - LANES, -1, -LANES):
            best = extreme(best, load(x, i), largest)
            store(suffixes, i, best)
        best = load(x, last)
        for i in range(0, count, LANES):
            best = extreme(best, load(x, last + i), largest)
            store(target, i, extreme(best, load(suffixes, i), largest))
        done += count


@inner
def _slide(
    out: Pointer, x: Pointer, n: int, width: int, largest: bool, fours: Pointer, spare: Pointer
) -> None:
    """Set `out[i]` to the extremum of `x[i : i + width]`, with two rows of scratch."""
    if n < LANES:
        for start in range(n):
            window = at(x, start)
            best = window[0]
            for i in range(width):
                best = extreme(best, window[i], largest)
            out[start] = best
    elif width <= 4:
        _of_four(out, x, n, 1, width - 1, largest)
    else:
        _of_four(fours, x, n + width - 4, 1, 3, largest)
        if width <= 16:
            _of_four(out, fours, n, 4, width - 4, largest)
        else:
            _by_blocks(out, fours, n, width, largest, spare)


@inner
def _cut_by_guard(out: Pointer, guard: Pointer, x: Pointer, n: int, width: int) -> None:
    """Turn the sliding maxima of `x` in `out` into a bounded until.

    That is the lesser of those maxima and of an until with any later deadline, here the row's end.
    """
    best = x[n + width - 2]
    for i in range(n + width - 3, n - 1, -1):
        best = greater(x[i], lesser(guard[i], best))
    for i in range(n - 1, -1, -1):
        best = greater(x[i], lesser(guard[i], best))
        out[i] = lesser(out[i], best)


@inner
def _first_nan(x: Pointer, n: int) -> int:
    """The index of the first NaN in `x[:n]`, or -1."""
    found = False
    for i in range(n):
        found |= x[i] != x[i]
    index = 0 if found else -1
    while found and x[index] == x[index]:
        index += 1
    return index


@inner
def _find(
    operand: Pointer, places: Pointer, registers: int, row: int, start: int, count: int
) -> tuple[int, int, int]:
    """An operand's address, its offset from there in this tile, and its row pitch."""
    register, shift = int(operand[0]), int(operand[SHIFT])
    if register >= registers:
        return places[2 * register], shift, int(operand[SPAN]) + count
    pitch = places[2 * register + 1]
    return places[2 * register], row * pitch + start + shift, pitch


@outer
def _run(
    code: NDArray[Any],
    places: NDArray[Any],
    inputs: int,
    out: NDArray[Any],
    workspace: NDArray[Any],
    slot: int,
    tile_rows: int,
    tile_starts: int,
    paired: bool,
) -> tuple[int, int, int]:
    """Run `code` to fill `out`, (results, rows, starts).

    Args:
        code: Instructions, (length, COLUMNS).
        places: Each register's address and row pitch, (registers, 2), of which those of the
            `inputs` are given. The results come next, then the slots of `workspace`.
        slot: The bytes of a slot. The last two are scratch.
        paired: Whether each even row is a lower bound, and the next its upper bound.

    Returns:
        The instruction, row and index at which a check found NaN, or -1 three times.
    """
    results, rows, starts = out.shape
    like, place, external = first(workspace), first(places), inputs + results
    for index in range(results):
        place[2 * (inputs + index)] = address_of(first(out)) + index * out.strides[0]
        place[2 * (inputs + index) + 1] = out.strides[1] // out.itemsize
    for index in range(len(places) - external):
        place[2 * (external + index)] = (address_of(like) + 63) // 64 * 64 + index * slot
    fours = located(place[2 * len(places) - 4], like)
    spare = located(place[2 * len(places) - 2], like)
    row = start = 0
    while row < rows:
        height, count = min(tile_rows, rows - row), min(tile_starts, starts - start)
        for counter in range(len(code)):
            step = at(first(code), counter * COLUMNS)
            op, n = int(step[OP]), int(step[OUT + SPAN]) + count
            to, to_offset, to_pitch = _find(at(step, OUT), place, external, row, start, count)
            a, a_offset, a_pitch = _find(at(step, A), place, external, row, start, count)
            b, b_offset, b_pitch = _find(at(step, B), place, external, row, start, count)
            swap = 1 if paired and op == NEGATE else 0
            # Rows that lie end to end are one long row to a pointwise instruction.
            flat = op <= CHECK and not swap and n == to_pitch == a_pitch == b_pitch
            lines, length = (1, n * height) if flat else (height, n)
            for line in range(lines):
                target = at(located(to, like), to_offset + line * to_pitch)
                source = at(located(a, like), a_offset + (line ^ swap) * a_pitch)
                other = at(located(b, like), b_offset + line * b_pitch)
                if op < CHECK:
                    pointwise(op, target, source, other, length, step[K], step[L])
                elif op == CHECK:
                    index = _first_nan(source, length)
                    if index >= 0:
                        return counter, row + line + index // n, start + index % n
                else:
                    _slide(target, other, n, int(step[WIDTH]), op != SLIDE_MIN, fours, spare)
                    if op == UNTIL:
                        _cut_by_guard(target, source, other, n, int(step[WIDTH]))
        start += count
        if start == starts:
            row, start = row + height, 0
    return -1, -1, -1


@brief
def _locate(places: NDArray[Any], index: int, values: NDArray[Any], rows: int, n: int) -> bool:
    """Note where an input lies, if it has `rows` rows of `n` or more values that can be read."""
    address, size = address_of(first(values)), values.itemsize
    first(places)[2 * index], first(places)[2 * index + 1] = address, values.strides[0] // size
    usable = (address | values.strides[0]) % size == 0 and (values.strides[1] == size or n == 1)
    return bool(usable and len(values) == rows and values.shape[1] >= n)


@cache
def interpreter(dtype: np.dtype[Any]) -> tuple[Callable[..., Any], Callable[..., bool]]:
    """`_run` and `_locate`, for float32 or float64."""
    real, whole, table = from_dtype(dtype), types.intp, types.int64[:, ::1]
    arrays = types.float64[:, ::1], table, whole, real[:, :, :], real[::1]
    return (
        entry_point(_run, *arrays, whole, whole, whole, types.boolean),
        entry_point(_locate, table, whole, real[:, :], whole, whole),
    )
