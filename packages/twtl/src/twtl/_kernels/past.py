"""A monitor's instructions that look back over a stream, at a constant cost a sample."""

import numpy as np

from twtl._kernels.native import Pointer, at, extreme, greater, inner, lesser
from twtl._kernels.pointwise import DELAY, OP, PAST_MAX, SINCE, K, L


@inner
def recall(
    step: Pointer,
    state: Pointer,
    out: Pointer,
    a: Pointer,
    b: Pointer,
    clock: Pointer,
    wanted: Pointer,
    begin: int,
    end: int,
) -> None:
    """Run `DELAY`, `PAST_MIN`, `PAST_MAX` or `SINCE` in the wanted streams of a range.

    The instruction's K is its width, and L the pitch of the `width + 1` rows of its `state`.
    """
    op, width, pitch = int(step[OP]), int(step[K]), int(step[L])
    largest, known, phase = op == PAST_MAX, -1, 0
    for stream in range(begin, end):
        if not wanted[stream]:
            continue
        now, own = clock[stream], at(state, stream)
        if now < 0:
            out[stream] = own[0] = -np.inf
            continue
        if op == SINCE:
            out[stream] = greater(own[0], b[stream])
            own[0] = lesser(out[stream], a[stream])
            continue
        if now != known:  # streams mostly share a clock, and division is slow
            known, phase = now, now % width
        slot = at(own, (phase + 1) * pitch)
        before, slot[0] = slot[0], a[stream]
        if op == DELAY:
            out[stream] = before if now >= width else -np.inf
            continue
        # Time is cut into blocks of `width`. A window is a prefix of this block, whose extremum is
        # in the first row, and a suffix of the last block, whose values have become such extrema.
        own[0] = best = extreme(own[0], a[stream], largest) if phase else a[stream]
        if phase == width - 1:
            for row in range((width - 1) * pitch, 0, -pitch):
                own[row] = extreme(own[row], own[row + pitch], largest)
        elif now >= width:
            best = extreme(best, slot[pitch], largest)
        out[stream] = best
