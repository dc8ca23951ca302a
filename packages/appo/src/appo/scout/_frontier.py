"""Where the run has been, and which goals it has to search for."""

import numpy as np

from appo._arrays import Arrays, Floats, Ints, Mask
from appo.play._passage import Passage
from appo.scout._senses import CELLS

_PATIENCE, _NEARER = 4096, 0.05


class Frontier:
    def __init__(self, goals: int) -> None:
        self.visits = np.zeros(CELLS, np.float32)
        """How many steps have led to each cell."""
        self.unseen = np.ones(goals, bool)
        """The goals that no step has reached yet."""
        self._nearest: Floats = np.full(goals, np.inf)
        self._waited = np.zeros(goals, np.int64)

    def add(self, passage: Passage, cells: Ints) -> None:
        np.add.at(self.visits, cells, 1)
        self.unseen &= ~(passage.reached & passage.guarded).any(axis=0)
        least = passage.distance.min(axis=0)
        nearer = least < self._nearest - _NEARER
        self._waited += len(cells)
        self._nearest[nearer], self._waited[nearer] = least[nearer], 0

    @property
    def lost(self) -> Mask:
        """The unseen goals to which the margins have stopped leading any nearer."""
        return self.unseen & (self._waited >= _PATIENCE)

    @property
    def state(self) -> Arrays:
        """Its arrays themselves, by name."""
        records: Arrays = {"nearest": self._nearest, "waited": self._waited}
        return records | {"visits": self.visits, "unseen": self.unseen}
