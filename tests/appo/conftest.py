"""Tiny environments whose every value is known."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_limits

from appo import Machine, Task
from appo.environment._problem import Problem
from appo.play._arena import Arena


class Tape(gym.Env):
    """Plays `values` as its one signal, whatever the action, and pays 1 a step."""

    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float32)

    def __init__(self, values, terminates=False, first=-7.0):
        self.values, self.terminates, self.first = values, terminates, first

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.array([self.first], np.float32), {}

    def step(self, action):
        value = self.values[self.time]
        self.time += 1
        ended = self.time == len(self.values)
        flags = (ended and self.terminates, ended and not self.terminates)
        return np.array([value], np.float32), 1.0, *flags, {"time": self.time}


class Corridor(gym.Env):
    """A walk on 0..4 from 0, where the actions are left and right."""

    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Box(0, 4, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = 0
        return np.array([self.x], np.float32), {}

    def step(self, action):
        self.x = min(max(self.x + 2 * int(action) - 1, 0), 4)
        return np.array([self.x], np.float32), 0.0, False, False, {}


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """As in `appo.train`. Several threads only wait for each other on networks this small."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    with threadpool_limits(1, "blas"):
        yield
    torch.set_num_threads(before)


@pytest.fixture
def tape():
    """Makes a task whose signal `x` takes the given values."""

    def make(formula, values, terminates=False, **keys):
        keys = {"episode_steps": 100, "observation": ("x",)} | keys
        return Task(lambda: Tape(values, terminates), formula, **keys)

    return make


@pytest.fixture
def corridor():
    """Makes a task in the corridor: by default, to the far end and back."""

    def make(formula="[H^1 x > 3.5]^[0,6] * [x < 0.5]^[0,5]", **keys):
        return Task(Corridor, formula, ("x",), **{"episode_steps": 30} | keys)

    return make


@pytest.fixture
def arena():
    """Makes environments that play a task."""

    def make(task, count=1, shaping=None, backend="auto", seed=0):
        rng = np.random.default_rng(seed)
        return Arena.open(Problem.of(task), count, rng, Machine(backend=backend), shaping)

    return make
