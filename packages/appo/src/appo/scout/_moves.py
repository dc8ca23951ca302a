"""Any action as a few choices, so that the best one is found by looking at each."""

from itertools import product

import numpy as np

from appo._arrays import Floats, Ints, Mask
from appo.environment._spaces import Actions
from appo.policy._mixture import ILLEGAL
from appo.scout._values import best_moves

_LEVELS, _MOST_JOINT = np.linspace(-1, 1, 5, dtype=np.float32), 2
_TERM = 0.2
"""The size of a power. It is small, as one step's action matters far less than the state."""
_HABIT = 0.15
"""In a lesson, the cost of a unit of squared distance from the policy's action, in best leads."""
_BEYOND, _BLUR = 0.25, 0.125


class Moves:
    """A move is one choice from each of `groups`. Its value is a weighted sum of its `terms`.

    Discrete actions are their own moves, with a term for each choice. Continuous ones are chosen
    from a grid, and their terms are their first two powers, so any action teaches of those near it.
    One or two numbers are one group, with the products of their powers. More are a group each
    (Seyde et al., "Solving Continuous Control via Q-learning", 2023).
    """

    def __init__(self, actions: Actions) -> None:
        self._discrete, self._joint = bool(actions.choices), actions.size <= _MOST_JOINT
        if self._discrete:
            self.groups: Ints = actions.groups
        elif self._joint:
            self._grid = np.array(list(product(_LEVELS, repeat=actions.size)))
            self.groups, self._table = np.array([len(self._grid)]), self.terms(self._grid).T.copy()
        else:
            self.groups = np.full(actions.size, len(_LEVELS))
            self._table = self.terms(_LEVELS[:, None]).T.copy()
        self.width = self.terms(np.zeros((1, actions.size), np.float32)).shape[1]

    def terms(self, actions: Floats) -> Floats:
        """Of shape (n, width), for actions (n, size). Each averages zero over a group's choices."""
        if self._discrete:
            each = zip(actions.T, self.groups.tolist(), strict=True)
            return np.hstack([(a[:, None] == np.arange(n)) - 1 / n for a, n in each], dtype="f4")
        first = actions.clip(-1, 1)
        powers: Floats = np.stack([np.ones_like(first), first, first**2 - 0.5], axis=2)
        powers *= np.array([1, _TERM, _TERM], np.float32)
        if self._joint and actions.shape[1] == 2:
            products: Floats = powers[:, 0, :, None] * powers[:, 1, None]
            return products.reshape(len(actions), -1)[:, 1:]
        return powers[..., 1:].reshape(len(actions), -1)

    def _scores(self, weights: Floats) -> Floats:
        """What each choice of each group adds (..., choices), from the weights (..., width)."""
        if self._discrete:
            return np.ascontiguousarray(weights)
        scores = weights.reshape(-1, len(self._table)) @ self._table
        return scores.reshape(*weights.shape[:-1], -1)

    def best(
        self, outputs: Floats, legal: Mask, judged: Floats | None = None
    ) -> tuple[Ints, Floats]:
        """Each head's best legal move (n, heads, groups), by its outputs (n, heads, 1 + width).

        With it comes its value (n, heads), by the same outputs or by those `judged`.
        """
        scores = self._scores(outputs[..., 1:])
        judging = scores if judged is None else self._scores(judged[..., 1:])
        moves, leads = best_moves(_restricted(scores, legal), judging, self.groups)
        return moves, (outputs if judged is None else judged)[..., 0] + leads

    def actions(self, moves: Ints) -> Floats:
        if self._discrete:
            return moves.astype(np.float32)
        return self._grid[moves[:, 0]] if self._joint else _LEVELS[moves]

    def lesson(
        self, weights: Floats, legal: Mask, usual: Floats, rng: np.random.Generator
    ) -> Floats:
        """Actions to teach, from one head's weights (n, width) and the policy's greedy actions.

        Of two good continuous actions it is the nearer, since their average may be a bad one.
        """
        scores = self._scores(weights)
        if not self._discrete:
            scores = scores.reshape(len(scores), len(self.groups), -1)
            scores = scores / (np.ptp(scores, axis=2, keepdims=True) + 1e-9)
            grid = self._grid if self._joint else _LEVELS[:, None]
            usual = usual.clip(-1, 1).reshape(len(scores), len(self.groups), -1)
            scores = scores + _HABIT * (2 * usual @ grid.T - (grid**2).sum(axis=1))
        scores = np.ascontiguousarray(scores, np.float32).reshape(len(scores), 1, -1)
        actions = self.actions(best_moves(_restricted(scores, legal), scores, self.groups)[0][:, 0])
        if self._discrete:
            return actions
        # A Gaussian gives a bound's full force only if its mean lies beyond.
        actions = actions + _BEYOND * np.trunc(actions)
        return actions + _BLUR * rng.standard_normal(actions.shape, np.float32)


def _restricted(scores: Floats, legal: Mask) -> Floats:
    return np.where(legal[:, None], scores, np.float32(ILLEGAL)) if legal.size else scores
