"""Times that are known only to lie between two others, and how they combine."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from twtl._completion.truths import Flags
from twtl._robustness.trace import Array
from twtl._syntax.lengths import NEVER

Times: TypeAlias = NDArray[np.int64]

_LATE = 2**33
"""Later than any sample, plus a horizon."""


class Box(NamedTuple):
    """The least and greatest deadlines, each of shape (traces or 1, boxes, windows)."""

    low: Times
    high: Times


NO_BOX = Box(*np.zeros((2, 1, 1, 0), dtype=np.int64))


class Bounds(NamedTuple):
    """If it happens at all, it happens between `first` and `last`. `sure`: it does happen."""

    first: Times
    last: Times
    sure: Flags

    @property
    def possible(self) -> Flags:
        return self.first < NEVER

    def later(self, steps: int) -> "Bounds":
        return Bounds(self.first + steps, self.last + steps, self.sure)


def exactly(times: Times) -> Bounds:
    """The bounds of an event at exactly `times`, which may be `NEVER`."""
    return Bounds(times, times, times < NEVER)


def least_from_here(times: Times, breaks: Times | None = None) -> Times:
    """The least of `times` from each start on or, with `breaks`, from each up to its break."""
    if breaks is None:
        return np.minimum.accumulate(times[..., ::-1], axis=-1)[..., ::-1]
    # Starts that share a break are a run. Lifting each run above those before it keeps them apart.
    lifts = np.minimum(breaks, times.shape[-1]) * _LATE
    least = least_from_here(np.minimum(times, _LATE - 1) + lifts) - lifts
    return np.where(least < _LATE - 1, least, NEVER)


def over_ranges(times: Array, first: Times, last: Times, pick: np.ufunc) -> Array:
    """`pick` of `times` over each range of starts, cut to those that there are."""
    first, last = (np.minimum(x, times.shape[-1] - 1) for x in (first, last))
    picked, width = np.take_along_axis(times, first, -1), 1
    while (fits := last - first + 1 >= 2 * width).any():
        times, width = pick(times[..., :-width], times[..., width:]), 2 * width
        # Two stretches of the greatest width that fits cover a range.
        ends = (np.take_along_axis(times, x * fits, -1) for x in (first, last + 1 - width))
        picked = np.where(fits, pick(*ends), picked)
    return picked


def by_deadline(done: Bounds, low: Times, high: Times) -> Bounds:
    """`done`, if it comes by a deadline that lies between `low` and `high`."""
    first = np.where(done.first <= high, done.first, NEVER)
    last = np.where(first < NEVER, np.minimum(done.last, high), NEVER)
    return Bounds(first, last, done.sure & (done.last <= low))


def from_every_start(done: Bounds) -> Bounds:
    """When the attempts along the last axis are all complete."""
    first, last, sure = np.broadcast_arrays(*done)
    times = (x.max(-1, keepdims=True, initial=0) for x in (first, last))
    return Bounds(next(times), next(times), np.asarray(sure.all(-1, keepdims=True)))


def both(f: Bounds, g: Bounds) -> Bounds:
    return Bounds(np.maximum(f.first, g.first), np.maximum(f.last, g.last), f.sure & g.sure)


def either(f: Bounds, g: Bounds) -> Bounds:
    latest = np.maximum(np.where(f.possible, f.last, -1), np.where(g.possible, g.last, -1))
    surely_by = np.minimum(np.where(f.sure, f.last, NEVER), np.where(g.sure, g.last, NEVER))
    first = np.minimum(f.first, g.first)
    return Bounds(first, np.maximum(first, np.minimum(latest, surely_by)), f.sure | g.sure)
