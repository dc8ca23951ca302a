"""Parts of a formula that keep their margins, and are evaluated again at each sample."""

import math
from collections.abc import Mapping

import numpy as np

from twtl._robustness.evaluator import Evaluator
from twtl._robustness.intervals import (
    UNBOUNDED,
    Interval,
    affordable,
    robustness_bounds,
    with_verdicts,
)
from twtl._robustness.trace import Array
from twtl._syntax.tree import Atom


class Replay:
    """`formula` from the first sample of `count` streams or, if `endless`, from every sample.

    `unseen` bounds the margin of each atom of the whole formula, at a sample that has not come.
    """

    def __init__(
        self, formula: Evaluator, count: int, unseen: Mapping[Atom, Interval], *, endless: bool
    ) -> None:
        self._formula, self._endless = formula, endless
        self._rows = np.array([list(unseen).index(atom) for atom in formula.atoms], np.intp)
        self._unseen = np.array([unseen[atom] for atom in formula.atoms]).reshape(-1, 1, 2, 1)
        # An endless rule keeps a horizon of samples before the newest, and one of unseen samples.
        shape = len(self._rows), count, 2, formula.tree.horizon * (1 + endless) + 1
        affordable(max(shape[0], 1) * math.prod(shape[1:]))
        self._history = np.empty(shape)
        self._bounds = np.empty((2, count))

    def advance(self, streams: Array, times: Array, margins: Array) -> Array:
        """Lower bounds, upper bounds and verdicts of `streams`, after their samples at `times`.

        A time of -1 starts a stream afresh. `margins` is (all atoms, all streams).
        """
        history, horizon = self._history, self._formula.tree.horizon
        history[:, streams[times < 0]] = self._unseen
        self._bounds[:, streams[times < 0]] = np.array(UNBOUNDED)[:, None]
        due = (times >= 0) if self._endless else (times <= horizon)
        moving, times = streams[due], times[due]
        read, places = moving[times >= 0], times[times >= 0]
        if self._endless:
            history[:, read, :, :horizon] = history[:, read, :, 1 : horizon + 1]
            places = np.full_like(places, horizon)
        history[:, read, 0, places] = history[:, read, 1, places] = margins[self._rows][:, read]
        if len(moving):
            everyone = len(moving) == history.shape[1]
            bounds = robustness_bounds(self._formula, history if everyone else history[:, moving])
            if self._endless:
                begun = np.arange(horizon, -1, -1) <= times[:, None]
                least = bounds[1].min(axis=1, where=begun, initial=np.inf)
                self._bounds[1, moving] = np.minimum(self._bounds[1, moving], least)
            else:
                self._bounds[:, moving] = bounds[..., 0]
        return with_verdicts(self._bounds[:, streams])
