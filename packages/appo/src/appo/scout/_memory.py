"""The steps that the scout learns from, whoever took them."""

from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from appo._arrays import Floats, Ints, Mask

_MOST_STEPS, _MOST_NUMBERS = 2**17, 2**24
_RECENT = 8192

_Rows = TypeVar("_Rows", bound=tuple[Any, ...])


class Steps(NamedTuple):
    """A `Passage` as the heads learn from it, with each episode's steps in order."""

    before: Floats
    terms: Floats
    """Of the action that was taken."""
    after: Floats
    legal: Mask
    crashed: Mask
    reached: Mask
    guarded: Mask
    gain: Floats
    cell: Ints
    """Where the step led."""
    linked: Mask
    """Whether the next row goes on from there."""


class Ring(Generic[_Rows]):
    """The latest rows of some named columns. With a wide first column there is room for fewer."""

    def __init__(self, most: int = _MOST_STEPS) -> None:
        self.added, self._room = 0, most

    def __len__(self) -> int:
        return min(self.added, self._room)

    def add(self, new: _Rows) -> None:
        if not self.added:
            self._room = min(self._room, max(_MOST_NUMBERS // new[0].shape[1], 1))
            self._kept = type(new)(*(np.zeros((self._room, *c.shape[1:]), c.dtype) for c in new))
        rows = (self.added + np.arange(len(new[0]))) % self._room
        for kept, column in zip(self._kept, new, strict=True):
            kept[rows[-self._room :]] = column[-self._room :]
        self.added += len(rows)

    def at(self, rows: Ints) -> _Rows:
        return type(self._kept)(*(column.take(rows, axis=0) for column in self._kept))


class Memory(Ring[Steps]):
    def batches(self, count: int, size: int, length: int, rng: np.random.Generator) -> Ints:
        """Rows for `count` batches, each of `size` stretches of this length.

        Half of the stretches end anywhere, a few at each goal and in a mishap, and the rest lately.
        """
        kept, guarded = slice(len(self)), self._kept.guarded[: len(self)]
        mishaps = self._kept.crashed[kept] | ~guarded.all(axis=1)
        arrivals = [*(self._kept.reached[kept] & guarded).T, mishaps]
        each = max(size // 8 // len(arrivals), 1)
        ends = [rng.integers(len(self), size=(count, size // 2))]
        ends += [rng.choice(np.flatnonzero(at), (count, each)) for at in arrivals if at.any()]
        left = max(size - sum(rows.shape[1] for rows in ends), 0)
        ends.append(self.added - 1 - rng.integers(min(len(self), _RECENT), size=(count, left)))
        rows = np.concatenate(ends, axis=1)[..., None] + np.arange(1 - length, 1)
        return np.asarray(rows.reshape(count, -1) % len(self))

    @property
    def strides(self) -> Floats:
        """How much a step typically changes the distance to each goal, if it does at all."""
        gains = self._kept.gain[: len(self)]
        squares, moves = np.einsum("ij,ij->j", gains, gains), np.count_nonzero(gains, axis=0)
        return np.where(moves > 0, np.sqrt(squares / np.maximum(moves, 1)), 1)
