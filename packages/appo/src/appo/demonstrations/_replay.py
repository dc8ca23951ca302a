"""Replaying demonstrations as if they were environments."""

from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from appo._arrays import Array, Floats, Ints, Mask, Signals
from appo.demonstrations._demonstrations import Demonstrations
from appo.environment._backends import Step
from appo.environment._problem import Problem
from appo.play._arena import Arena
from appo.play._passage import Passage, take_step
from appo.reward._referee import Episode, Referee
from appo.reward._shaping import WHOLE, Rates, Shaping

_MOST_LANES = 256


class Experience(NamedTuple):
    """Demonstrations as a learner would have lived them, one episode after another."""

    source: Demonstrations
    features: Floats
    image: Array
    rewards: Floats
    shaping: Floats
    steps: Ints
    """How many steps of its episode came before each one."""
    signals: Signals
    episode: Ints
    """Which episode each step belongs to."""
    finished: list[Episode]
    """The episodes that were not cut short."""
    whole: Mask
    """The steps that belong to those."""
    legal: Mask
    passage: Passage

    @property
    def actions(self) -> Floats:
        return self.passage.actions

    def returns(self, rewards: Floats, gamma: float) -> Floats:
        """The discounted sum of some rewards, from each step to the end of its episode."""
        episodes = np.split(rewards, np.flatnonzero(self.steps == 0)[1:])
        backwards = (accumulate(part[::-1], lambda rest, r: r + gamma * rest) for part in episodes)
        return np.concatenate([list(sums)[::-1] for sums in backwards])


def replay(
    problem: Problem,
    demonstrations: Demonstrations,
    shaping: Shaping | None = None,
    rates: Rates = WHOLE,
) -> Experience:
    """Put demonstrations before the task's referee, each episode until it is decided."""
    flags = 0 if problem.task.action_mask is None else problem.actions.width
    # The actions are taken already, and the demonstrations hold the masks that they had.
    problem = replace(problem, task=replace(problem.task, action_mask=None))
    lanes, legal = _Lanes(problem, demonstrations), demonstrations.legal
    arena = Arena(lanes, Referee(problem, lanes.count, shaping), lanes.count)
    taken, passed, finished = [], [], []
    while (live := lanes.live.copy()).any():
        state, rows = arena.state, lanes.rows.copy()
        ruling, passage = take_step(arena, demonstrations.actions[rows], rates)
        passed.append([column[live] for column in passage])
        whole = ruling.terminated | (state.steps + 1 == problem.episode_steps)
        finished += [episode for episode in ruling.episodes if (live & whole)[episode.env]]
        paid = (ruling.reward, ruling.shaping, state.steps)
        signals = [ruling.signals[name] for name in problem.signal_names]
        columns = (rows, whole, state.features, state.image, *paid, *signals)
        taken.append([column[live] for column in columns])
    order = np.argsort(np.concatenate([step[0] for step in taken]))
    rows, last, features, image, rewards, shaped, steps, *signals = (
        np.concatenate(column)[order] for column in zip(*taken, strict=True)
    )
    episode = (demonstrations.ends.cumsum() - demonstrations.ends)[rows]
    named = dict(zip(problem.signal_names, signals, strict=True))
    whole = np.isin(episode, episode[last])
    seen = (features, image, rewards, shaped, steps)
    passage = Passage._make(np.concatenate(column)[order] for column in zip(*passed, strict=True))
    next_legal = np.ones((len(legal), flags), bool)
    if flags and legal.size:
        next_legal = np.roll(legal, -1, axis=0) | demonstrations.ends[:, None]
    passage = passage._replace(legal=next_legal[rows])
    return Experience(demonstrations, *seen, named, episode, finished, whole, legal[rows], passage)


class _Lanes:
    """A back end whose environments each play the next unplayed episode."""

    def __init__(self, problem: Problem, demonstrations: Demonstrations) -> None:
        self._problem, self._demonstrations = problem, demonstrations
        self._waiting = np.flatnonzero(np.roll(demonstrations.ends, 1))
        self.count = min(len(self._waiting), _MOST_LANES)
        self.rows = np.zeros(self.count, np.int64)
        self.live = np.ones(self.count, bool)

    def reset(self, mask: Mask) -> Any:
        lanes = np.flatnonzero(mask)
        starts, self._waiting = np.split(self._waiting, [len(lanes)])
        # A lane with nothing left to play repeats the first episode, and is ignored.
        self.rows[lanes] = np.pad(starts, (0, len(lanes) - len(starts)))
        self.live[lanes[len(starts) :]] = False
        parts = [part[self.rows] for part in self._demonstrations.observations]
        return self._problem.observations.assemble(parts)

    def step(self, actions: Array) -> Step:
        step = self._demonstrations.step(self._problem, self.rows)
        self.rows += 1
        return step

    def close(self) -> None:
        """Nothing is open."""
