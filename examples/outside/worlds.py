"""The worlds of the outside tasks, which come from other people's benchmarks.

Rooms is from Jothimurugan et al., "Compositional Reinforcement Learning from Logical
Specifications" (NeurIPS 2021). Office is from Toro Icarte et al., "Reward Machines" (arXiv
2010.03950). FlatWorld is from Jackermeier and Abate, "DeepLTL" (ICLR 2025).
"""

import math
from typing import ClassVar

import gymnasium as gym
import numpy as np


class Rooms(gym.Env):
    """Room rc is [10r, 10r + 8] by [10c, 10c + 8]. The action is a speed and a heading.

    A door is the stretch from 3 to 5 along a shared wall. `shut` lists doors, as in "01-11".
    """

    def __init__(self, size=3, shut=()):
        self.observation_space = gym.spaces.Box(0, 10 * size - 2, (2,), np.float32)
        self.action_space = gym.spaces.Box(-1, 1, (2,), np.float32)
        self._size, self._shut = size, set(shut)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._place = tuple(self.np_random.uniform(3, 5, 2).tolist())
        return np.float32(self._place), {}

    def step(self, action):
        speed, heading = (min(max(value, -1), 1) for value in action.tolist())
        (x, y), angle = self._place, heading * math.pi / 2
        target = x + speed * math.cos(angle), y + speed * math.sin(angle)
        if self._is_free(*target) and self._misses_the_corners(self._place, target):
            self._place = target
        return np.float32(self._place), 0.0, False, False, {}

    def _is_free(self, x, y):
        if not (0 < x < 10 * self._size - 2 and 0 < y < 10 * self._size - 2):
            return False
        (r, across), (c, along) = divmod(x, 10), divmod(y, 10)
        if across <= 8 and along <= 8:
            return True
        offset, other = (along, (r + 1, c)) if across > 8 else (across, (r, c + 1))
        return 3 < offset < 5 and "{:.0f}{:.0f}-{:.0f}{:.0f}".format(r, c, *other) not in self._shut

    def _misses_the_corners(self, start, end):
        """A move between a room and a doorway has to pass through the door's opening."""
        for axis in (0, 1):
            low, high = sorted((start[axis], end[axis]))
            face = 10 * (high // 10) + 8 * (high % 10 > 8)
            if low < face < high:
                share = (face - start[axis]) / (end[axis] - start[axis])
                if not 3 < (start[1 - axis] + share * (end[1 - axis] - start[1 - axis])) % 10 < 5:
                    return False
        return True


class Office(gym.Env):
    """A grid of 12 by 9 cells in rooms of 3 by 3. Its labels are truth values in `info`."""

    LABELS: ClassVar = {
        "a": {(1, 1)},
        "b": {(1, 7)},
        "c": {(10, 7)},
        "d": {(10, 1)},
        "mail": {(7, 4)},
        "office": {(4, 4)},
        "coffee": {(8, 2), (3, 6)},
        "plant": {(4, 1), (7, 1), (4, 7), (7, 7), (1, 4), (10, 4)},
    }

    def __init__(self):
        self.observation_space = gym.spaces.MultiDiscrete([12, 9])
        self.action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._cell = 2, 1
        return np.array(self._cell), self._labels()

    def step(self, action):
        (x, y), (dx, dy) = self._cell, ((0, 1), (1, 0), (0, -1), (-1, 0))[action]
        if 0 <= x + dx < 12 and 0 <= y + dy < 9:
            same_room = (x // 3, y // 3) == ((x + dx) // 3, (y + dy) // 3)
            door = y in (1, 7) if dx else x in ((1, 4, 7, 10) if y > 3 else (1, 10))
            self._cell = (x + dx, y + dy) if same_room or door else (x, y)
        return np.array(self._cell), 0.0, False, False, self._labels()

    def _labels(self):
        return {name: self._cell in cells for name, cells in self.LABELS.items()}


class FlatWorld(gym.Env):
    """A point among coloured discs. A colour's entry in `info` is the depth in its nearest disc."""

    DISCS: ClassVar = {
        "red": [(-1.4, 0.55, 0.4), (0.5, -1.3, 0.35)],
        "magenta": [(-1.1, 1.1, 0.5)],
        "yellow": [(-1, -1.2, 0.3)],
        "orange": [(-1.53, -0.5, 0.32)],
        "blue": [(0.1, 0, 0.8)],
        "green": [(0.7, 0.7, 0.5), (1.5, -0.75, 0.4)],
        "aqua": [(0.8, 0.2, 0.3)],
    }

    def __init__(self):
        self.observation_space = gym.spaces.Box(-2.1, 2.1, (2,), np.float32)
        self.action_space = gym.spaces.Discrete(9)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        while True:
            self._place = tuple(self.np_random.uniform(-2, 2, 2).tolist())
            if max((depths := self._depths()).values()) < 0:
                return np.float32(self._place), depths

    def step(self, action):
        (x, y), angle, length = self._place, action * math.pi / 4, 0.08 * (action < 8)
        self._place = x + length * math.cos(angle), y + length * math.sin(angle)
        left = bool(max(map(abs, self._place)) > 2)
        return np.float32(self._place), 0.0, left, False, self._depths()

    def _depths(self):
        return {
            colour: max(radius - math.dist(self._place, (x, y)) for x, y, radius in discs)
            for colour, discs in self.DISCS.items()
        }


def passenger(observations, infos):
    """Taxi's state is ((5 * row + column) * 5 + passenger) * 4 + destination."""
    place, destination = observations // 4 % 5, observations % 4
    return {"aboard": place == 4, "delivered": place == destination}


class DoorKey(gym.Wrapper):
    """MiniGrid's DoorKey in its symbolic view, with what has been achieved in `info`."""

    def __init__(self):
        super().__init__(gym.make("minigrid:MiniGrid-DoorKey-6x6-v0"))
        self.observation_space = gym.spaces.Box(0, 10, (7 * 7 * 3,), np.float32)

    def reset(self, *, seed=None, options=None):
        view, _ = self.env.reset(seed=seed, options=options)
        self._door = next(x for x in self.unwrapped.grid.grid if x and x.type == "door")
        return np.float32(view["image"].ravel()), {}

    def step(self, action):
        view, reward, *ended, _ = self.env.step(action)
        key = self.unwrapped.carrying is not None
        info = {"has_key": key, "door_open": self._door.is_open, "goal": reward > 0}
        return np.float32(view["image"].ravel()), reward, *ended, info


def open_maze():
    """Gymnasium-Robotics' open maze without its own goal: the observation is (x, y, vx, vy)."""
    env = gym.make("gymnasium_robotics:PointMaze_Open-v3", max_episode_steps=-1)
    space = env.observation_space["observation"]
    return gym.wrappers.TransformObservation(env, lambda seen: seen["observation"], space)
