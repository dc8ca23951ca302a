"""A task as goals to reach, which a learner can learn one by one from any experience."""

from collections.abc import Iterator

import numpy as np

from twtl._progress import kernels as k
from twtl._progress.outline import Outline
from twtl._robustness.trace import Array


class Goals:
    """The holds that a task asks for, and how each of n streams stands to them.

    `Progress.goals` is one. A goal is a hold, of any length, that lies in a window or a sequence
    and under no negation. Its guards are those of the `while` and `until` around it, and the holds
    that have to last from the task's first sample, as in `... & H^99 !pond`.

    `reached`, `guarded` and `gaps` are of the last sample alone, whichever stage a stream is
    in, and a reset leaves them as they are. All arrays of streams have the shape (streams, goals).
    """

    def __init__(self, outline: Outline, states: Array, holding: Array) -> None:
        self._nodes, self._states, self._holding = outline.nodes, states, holding
        kinds, conditions = self._nodes["kind"], self._nodes["condition"]
        above = {hold: list(self._above(hold)) for hold in outline.hold_names}
        around = {hold: set(kinds[path].tolist()) for hold, path in above.items()}
        lasting = [hold for hold in above if around[hold] <= {k.AND, k.ALWAYS, k.WHILE}]
        holds = [h for h in above if around[h] & {k.WINDOW, k.THEN} and k.NOT not in around[h]]
        self._holds = np.array(holds, np.int64)
        self.names = tuple(outline.hold_names[hold] for hold in holds)
        self.lengths: Array = self._nodes["length"][self._holds] + 1
        """For how many samples running each has to be reached."""
        self.following = np.zeros((len(holds), len(holds)), bool)
        """Row i says which goals may be the next after goal i."""
        self._guards = np.zeros((holding.shape[1], len(holds)), np.float32)
        self._windows = self._holds.copy()
        for goal, hold in enumerate(holds):
            self.following[goal] = np.isin(holds, list(self._next(hold)))
            guards = conditions[[*above[hold], *lasting]]
            self._guards[guards[guards >= 0], goal] = 1
            self._windows[goal] = next((i for i in above[hold] if kinds[i] == k.WINDOW), hold)

    @property
    def reached(self) -> Array:
        """Where a goal's condition is true."""
        return self._holding[:, self._nodes["condition"][self._holds]]

    @property
    def guarded(self) -> Array:
        """Where all of a goal's guards are true."""
        return np.asarray(~self._holding @ self._guards == 0)

    @property
    def gaps(self) -> Array:
        """The distance to where a goal's condition is true, with scaled margins as coordinates."""
        return self._states["gap"][:, self._holds]

    @property
    def runs(self) -> Array:
        """For how many samples running a goal's condition has been true, since the last reset."""
        return self._states["run"][:, self._holds]

    @property
    def deadlines(self) -> Array:
        """The sample by which each goal is due. Infinity where it is not one to go for now."""
        return k.deadlines(self._nodes, self._states, self._holds, self._windows)

    def _above(self, node: int) -> Iterator[int]:
        while node < len(self._nodes) - 1:
            yield (node := int(self._nodes["parent"][node]))

    def _sides(self, node: int) -> tuple[int, int]:
        return int(self._nodes["first"][node - 1]) - 1, node - 1

    def _first(self, top: int) -> Iterator[int]:
        """The holds with which a node can begin."""
        waiting = [top]
        while waiting:
            kind = self._nodes["kind"][node := waiting.pop()]
            if kind == k.HOLD:
                yield node
            elif kind < k.AND:
                waiting.append(node - 1)
            else:
                waiting += self._sides(node)[: 1 if kind == k.THEN else 2]

    def _next(self, node: int) -> Iterator[int]:
        """What is left of each `&` around a node, up to the first sequence that goes on."""
        for parent in self._above(node):
            if (kind := self._nodes["kind"][parent]) in (k.AND, k.THEN):
                left, right = self._sides(parent)
                if kind == k.AND or node == left:
                    yield from self._first(right if node == left else left)
                if kind == k.THEN and node == left:
                    return
            node = parent
