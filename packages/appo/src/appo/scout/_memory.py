"""The steps that the scout learns from, whoever took them."""

from typing import NamedTuple

import numpy as np

from appo._arrays import Floats, Ints, Mask

_MOST_STEPS, _MOST_NUMBERS = 2**17, 2**24
_RECENT, _AT_A_GOAL = 8192, 6


class Steps(NamedTuple):
    """n steps, with what each meant for every goal."""

    features: Floats
    offline: Floats
    """What the mixture's frozen half made of the state."""
    legal: Mask
    stage: Ints
    goal: Ints
    """The goal that was due."""
    terms: Floats
    """Of the action that was taken."""
    after: Floats
    """The observation's numbers after the step. The fields below are of that moment too."""
    cell: Ints
    legal_after: Mask
    crashed: Mask
    reached: Mask
    guarded: Mask
    nearness: Floats


class Memory:
    """The latest steps, in a ring."""

    def __init__(self) -> None:
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, self._room) if self.added else 0

    def add(self, steps: Steps) -> None:
        if not self.added:
            self._room = min(_MOST_STEPS, max(_MOST_NUMBERS // steps.features.shape[1], 1))
            self._steps = Steps._make(np.zeros((self._room, *c.shape[1:]), c.dtype) for c in steps)
        rows = (self.added + np.arange(len(steps.goal))) % self._room
        for kept, column in zip(self._steps, steps, strict=True):
            kept[rows[-self._room :]] = column[-self._room :]
        self.added += len(rows)

    def at(self, rows: Ints) -> Steps:
        return Steps._make(column.take(rows, axis=0) for column in self._steps)

    def recent(self, shape: tuple[int, ...], reach: int, rng: np.random.Generator) -> Ints:
        """Random rows among the last `reach`."""
        return (self.added - 1 - rng.integers(min(len(self), reach), size=shape)) % self._room

    def batches(self, count: int, size: int, rng: np.random.Generator) -> Ints:
        """Rows for `count` batches: half from anywhere, a few rare ones, and the rest recent."""
        kept, guarded = slice(len(self)), self._steps.guarded[: len(self)]
        mishaps = self._steps.crashed[kept] | ~guarded.all(axis=1)
        arrivals = [*(self._steps.reached[kept] & guarded).T, mishaps]
        each = max(min(_AT_A_GOAL, size // 8 // len(arrivals)), 1)
        picks = [rng.integers(len(self), size=(count, size // 2))]
        picks += [rng.choice(np.flatnonzero(at), (count, each)) for at in arrivals if at.any()]
        left = max(size - sum(rows.shape[1] for rows in picks), 0)
        return np.concatenate([*picks, self.recent((count, left), _RECENT, rng)], axis=1)
