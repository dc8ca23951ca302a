"""A puck on a field: the smallest environment with a choice of routes."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

_START, _FRICTION, _THRUST, _GUST = (-0.8, 0.0), 0.8, 0.012, 0.002


class Field(gym.Env[NDArray[np.float32], NDArray[np.float32]]):
    """The observation is (x, y, vx, vy) in the square [-1, 1]^2, and the action is a thrust."""

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(-1, 1, (4,), np.float32)
        self.action_space = gym.spaces.Box(-1, 1, (2,), np.float32)
        self._state = [0.0] * 4

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.float32], dict[str, Any]]:
        super().reset(seed=seed)
        self._state = [*(_START + self.np_random.uniform(-0.1, 0.1, 2)).tolist(), 0.0, 0.0]
        return np.array(self._state, np.float32), {}

    def step(
        self, action: NDArray[np.float32]
    ) -> tuple[NDArray[np.float32], float, bool, bool, dict[str, Any]]:
        state = self._state
        for axis, thrust in enumerate(action.tolist()):
            push = _THRUST * min(max(thrust, -1), 1) + _GUST * self.np_random.standard_normal()
            state[axis + 2] = _FRICTION * state[axis + 2] + push
            state[axis] = min(max(state[axis] + state[axis + 2], -1), 1)
        return np.array(state, np.float32), 0.0, False, False, {}
