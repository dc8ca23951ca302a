"""A table's own column of times, set against the sampling period that a formula assumes."""

import re
from collections.abc import Sequence

import numpy as np

from twtl._errors import TwtlError
from twtl._robustness.trace import Array

_NAME = re.compile(r"(date[ _]?)?time[ _]?(stamp)?([ _(\[].{1,7})?|t([ _]?[(\[].*)?", re.I)
_OF_DAY = re.compile(r"(\d\d?):(\d\d):(\d\d(?:\.\d+)?)")
_HALF_DAY = 12 * 3600


def time_column(names: Sequence[str]) -> int | None:
    """The place of the first column with a name such as `time`, `Timestamp` or `t (s)`."""
    return next((place for place, name in enumerate(names) if _NAME.fullmatch(name)), None)


def check_clock(name: str, cells: Sequence[str], lines: Sequence[int], period: float) -> None:
    """Refuse times that skip rows. Times of day must also agree with `period`.

    Plain numbers may be in any unit. Cells that are neither are not checked.
    """
    steps, in_seconds = _steps(cells)
    if not (steps > 0).any():
        return
    # Times may be rounded more coarsely than the rows are spaced.
    usual = max(np.median(steps), steps[steps > 0].min())
    if (jumps := np.flatnonzero((steps > 1.6 * usual) | (steps < 0))).size:
        row = int(jumps[0]) + 1
        raise TwtlError(
            f"line {lines[row]}: column {name!r} jumps from {cells[row - 1]} to {cells[row]}, and "
            "durations need evenly spaced rows. Fill in or resample the log, or check a part of it"
        )
    if in_seconds and abs(steps.sum() - period * len(steps)) > 0.05 * steps.sum() + usual:
        raise TwtlError(
            f"by column {name!r} the rows are {steps.mean():.3g} s apart, "
            f"and the period is given as {period:g} s"
        )


def _steps(cells: Sequence[str]) -> tuple[Array, bool]:
    """From each row to the next, and whether that is known to be in seconds."""
    pointed = [cell.replace(",", ".") for cell in cells]
    try:
        return np.diff(np.array(pointed, float)), False
    except ValueError:
        found = [match for cell in pointed if (match := _OF_DAY.search(cell))]
    if len(found) < len(cells):
        return np.zeros(0), False
    seconds = np.array([match.groups() for match in found], float) @ [3600, 60, 1]
    # A clock of 12 or of 24 hours starts again.
    return np.diff(seconds).round(6) % _HALF_DAY, True
