"""The interpreter of programs over whole traces, one cache-sized tile at a time."""

from typing import Any

from numpy.typing import NDArray

from twtl._kernels.native import Pointer, at, extreme, first, inner, located, outer
from twtl._kernels.pointwise import (
    A_SHIFT,
    B_SHIFT,
    CHECK,
    COLUMNS,
    NEGATE,
    OP,
    OUT,
    SLIDE_MAX,
    SPAN,
    WIDTH,
    A,
    B,
    K,
    L,
    pointwise,
)

SCRATCH = 2
"""The slots at the start of the workspace that sliding extrema use between passes."""


@inner
def _of_four(out: Pointer, x: Pointer, n: int, step: int, last: int, largest: bool) -> None:
    """The extremum of `x` at the shifts 0, `step`, 2 * `step` and `last`."""
    b, c, d = at(x, min(step, last)), at(x, min(2 * step, last)), at(x, last)
    for i in range(n):
        out[i] = extreme(extreme(x[i], b[i], largest), extreme(c[i], d[i], largest), largest)


@inner
def _by_blocks(out: Pointer, x: Pointer, n: int, width: int, largest: bool) -> None:
    """Van Herk's method: a block's windows share a core, and add a suffix and a prefix to it."""
    while n > 0:
        count = min(width, n)
        best = x[count - 1]
        for i in range(count, width):
            best = extreme(best, x[i], largest)
        for i in range(count):
            best = extreme(best, x[count - 1 - i], largest)
            out[count - 1 - i] = best
        beyond = at(x, width - 1)
        best = beyond[0]
        for i in range(1, count):
            best = extreme(best, beyond[i], largest)
            out[i] = extreme(out[i], best, largest)
        out, x, n = at(out, count), at(x, count), n - count


@inner
def _slide(
    out: Pointer, x: Pointer, n: int, width: int, largest: bool, one: Pointer, two: Pointer
) -> None:
    """Set `out[i]` to the extremum of `x[i : i + width]`, with `one` and `two` as scratch."""
    covered = 1
    while 4 * covered < width:
        _of_four(one, x, n + width - 4 * covered, covered, 3 * covered, largest)
        x, one, two, covered = one, two, one, 4 * covered
    _of_four(out, x, n, covered, width - covered, largest)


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


@outer
def run(
    code: NDArray[Any],
    places: NDArray[Any],
    workspace: NDArray[Any],
    external: int,
    rows: int,
    starts: int,
    tile_rows: int,
    tile_starts: int,
    paired: bool,
) -> tuple[int, int, int]:
    """Run `code` for `starts` start times of `rows` traces.

    Args:
        code: Instructions, (length, COLUMNS). Each gives `starts + span` values a row.
        places: Each register's address and row pitch, (registers, 2). The first `external` are
            arrays of the caller's. The rest lie in `workspace`, after two scratch slots.
        paired: Whether each even row is a lower bound, and the next its upper bound.

    Returns:
        The instruction, row and index at which a check found NaN, or -1 three times.
    """
    like, place = first(workspace), first(places)
    one, two = located(place[2 * external], like), located(place[2 * external + 2], like)
    # Passes over vectors cost log(width), and van Herk's scalar scans a constant.
    widest_by_passes = 64 if workspace.itemsize == 8 else 1024
    row = start = 0
    while row < rows:
        height, count = min(tile_rows, rows - row), min(tile_starts, starts - start)
        for counter in range(len(code)):
            step = at(first(code), counter * COLUMNS)
            op, n, width = int(step[OP]), int(step[SPAN]) + count, int(step[WIDTH])
            if step[OUT] >= external and op != CHECK:
                place[2 * int(step[OUT]) + 1] = n
            out, out_pitch = _find(place, step[OUT], 0.0, external, row, start, like)
            a, a_pitch = _find(place, step[A], step[A_SHIFT], external, row, start, like)
            b, b_pitch = _find(place, step[B], step[B_SHIFT], external, row, start, like)
            swap = 1 if paired and op == NEGATE else 0
            # Rows that lie end to end are one long row to a pointwise instruction.
            flat = op <= CHECK and not swap and n == out_pitch == a_pitch == b_pitch
            lines, length = (1, n * height) if flat else (height, n)
            for line in range(lines):
                target, source = at(out, line * out_pitch), at(a, (line ^ swap) * a_pitch)
                if op < CHECK:
                    pointwise(op, target, source, at(b, line * b_pitch), length, step[K], step[L])
                elif op == CHECK:
                    index = _first_nan(source, length)
                    if index >= 0:
                        return counter, row + line + index // n, start + index % n
                elif width > widest_by_passes or width > 4 * n:
                    _by_blocks(target, source, n, width, op == SLIDE_MAX)
                else:
                    _slide(target, source, n, width, op == SLIDE_MAX, one, two)
        start += count
        if start == starts:
            row, start = row + height, 0
    return -1, -1, -1


@inner
def _find(
    place: Pointer,
    register: float,
    shift: float,
    external: int,
    row: int,
    start: int,
    like: Pointer,
) -> tuple[Pointer, int]:
    """Where this tile of a register begins, and its row pitch."""
    address, pitch = place[2 * int(register)], place[2 * int(register) + 1]
    offset = row * pitch + start if register < external else 0
    return at(located(address, like), offset + int(shift)), pitch
