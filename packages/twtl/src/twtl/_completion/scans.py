"""Backward passes over traces, which NumPy would take several slower passes for."""

import numpy as np
from numpy.typing import NDArray

from twtl._kernels.native import kernel
from twtl._syntax.lengths import NEVER


@kernel
def hold_ends(
    truth: NDArray[np.bool_],
    lengths: NDArray[np.int64],
    duration: int,
    unknown: bool,
    soonest: bool,
    out: NDArray[np.int64],
) -> None:
    """From each start, the sample at which a hold is complete, or with `soonest` any later one is.

    `truth` has shape (traces, samples), and is `unknown` past `lengths`. `out` has one more column.
    """
    for row in range(len(out)):
        next_break, end = NEVER, NEVER
        for start in range(out.shape[1] - 1, -1, -1):
            holds = truth[row, start] if start < lengths[row] else unknown
            next_break = next_break if holds else start
            end = start + duration if next_break > start + duration else end if soonest else NEVER
            out[row, start] = end
