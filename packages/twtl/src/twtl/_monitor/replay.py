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
        history, horizon, moving = self._history, self._formula.tree.horizon, streams
        if times[0] < 0:  # streams never start afresh in the call in which others read
            history[:, streams] = self._unseen
            self._bounds[:, streams] = np.array(UNBOUNDED)[:, None]
            if self._endless:
                return with_verdicts(self._bounds[:, streams])
        else:
            if self._endless:
                history[:, streams, :, :horizon] = history[:, streams, :, 1 : horizon + 1]
            elif times.max() > horizon:  # beside an endless rule, streams go on
                moving, times = streams[times <= horizon], times[times <= horizon]
            read = margins[self._rows[:, None], moving].T[..., None]
            history[:, moving, :, np.full_like(times, horizon) if self._endless else times] = read
        everyone = len(moving) == history.shape[1]
        bounds = robustness_bounds(self._formula, history if everyone else history[:, moving])
        if self._endless:
            begun = np.arange(horizon, -1, -1) <= times[:, None]
            least = bounds[1].min(axis=1, where=begun, initial=np.inf)
            self._bounds[1, moving] = np.minimum(self._bounds[1, moving], least)
        else:
            self._bounds[:, moving] = bounds[..., 0]
        return with_verdicts(self._bounds if everyone else self._bounds[:, streams])
