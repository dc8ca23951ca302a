"""Demonstrations: recording them, and replaying them as if they were environments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from appo._arrays import Array, Floats, Ints, Mask, Signals
from appo._machine import Machine
from appo.environment._backends import Step
from appo.environment._problem import Problem
from appo.play._arena import Actor, Arena, random_actor
from appo.reward._referee import Episode, Referee
from appo.reward._shaping import Shaping

TRIAL_STEPS, TRIAL_ENVS = 2048, 8
"""Few environments, so that a few thousand steps are whole episodes."""
_MOST_LANES = 256


@dataclass(frozen=True)
class Demonstrations:
    """N steps, one episode after another. An observation is a list with an array for each part."""

    observations: list[Array]
    actions: Floats
    """Rows, as `Actions` defines them."""
    next_observations: list[Array]
    rewards: Floats
    terminations: Mask
    ends: Mask
    """The last step of each episode."""
    infos: dict[str, Array]
    """The entry `b` of a nested entry `a` is named `a.b`."""
    lossy: bool = False
    """Whether the images were stored as JPEG, and so are not quite what the environment gave."""

    def __len__(self) -> int:
        return len(self.ends)

    def step(self, problem: Problem, rows: Ints) -> Step:
        """These rows, as environments would have given them."""
        observation = problem.observations.assemble([part[rows] for part in self.next_observations])
        terminated = self.terminations[rows]
        info = _nested({name: values[rows] for name, values in self.infos.items()})
        return Step(observation, self.rewards[rows], terminated, self.ends[rows] ^ terminated, info)

    def signals(self, problem: Problem) -> Signals:
        """The task's signals after each step."""
        observation = problem.observations.assemble(self.next_observations)
        return problem.signals(observation, _nested(self.infos), len(self))


class Recorder:
    """Notes down what an actor does in an arena."""

    def __init__(self, arena: Arena, actor: Actor) -> None:
        self._arena, self._actor = arena, actor
        self._parts = arena.referee.problem.observations.arrays
        self._steps: list[tuple[Array, ...]] = []
        self._infos: list[dict[str, Array]] = []

    def until(self, steps: int) -> Demonstrations:
        """All that has been played once there are this many steps. The last episodes are cut."""
        while len(self._steps) < max(steps // self._arena.count, 1):
            self._step(np.ones(self._arena.count, bool))
        return self._so_far()

    def episodes(self, count: int) -> Demonstrations:
        """Whole episodes, a fixed number from each environment."""
        wanted = np.bincount(np.arange(count) % self._arena.count, minlength=self._arena.count)
        while (kept := wanted > 0).any():
            wanted -= self._step(kept) & kept
        return self._so_far()

    def _step(self, kept: Mask) -> Mask:
        arena, before = self._arena, self._arena.state.observation
        actions = self._actor(arena.state)
        ruling = arena.step(actions)
        step, ended = arena.last, ruling.terminated | ruling.truncated
        seen = [part.of(side) for side in (before, step.observation) for part in self._parts]
        self._steps.append((kept, ended, step.terminated, actions, step.reward, *seen))
        self._infos.append(dict(flat_entries(step.info)))
        return ended

    def _so_far(self) -> Demonstrations:
        keep = np.stack([step[0] for step in self._steps], axis=1)

        def by_episode(arrays: Sequence[Array]) -> Array:
            return np.asarray(np.stack(arrays, axis=1)[keep])

        columns = map(by_episode, zip(*self._steps, strict=True))
        _, ends, terminations, actions, rewards, *seen = columns
        ends[keep.sum(axis=1).cumsum() - 1] = True
        shapes = [{(name, v.shape) for name, v in info.items()} for info in self._infos]
        always = sorted(name for name, _ in set.intersection(*shapes))
        infos = {name: by_episode([step[name] for step in self._infos]) for name in always}
        before, after = seen[: len(self._parts)], seen[len(self._parts) :]
        return Demonstrations(before, actions, after, rewards, terminations, ends, infos)


def random_play(
    problem: Problem, count: int, steps: int, rng: np.random.Generator, machine: Machine
) -> Demonstrations:
    with Arena.open(problem, count, rng, machine) as arena:
        return Recorder(arena, random_actor(problem.actions, rng)).until(steps)


def flat_entries(info: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Array]]:
    """The entries of a batch of infos that every environment gave, by their dotted names."""
    for name, values in info.items():
        if not str(name).startswith("_") and np.all(info.get(f"_{name}", True)):
            if isinstance(values, dict):
                yield from flat_entries(values, f"{prefix}{name}.")
            elif isinstance(values, np.ndarray):
                yield f"{prefix}{name}", values


def _nested(entries: dict[str, Array]) -> dict[str, Any]:
    """The flat names stay too, because a dot may be part of one."""
    info: dict[str, Any] = {}
    for name, values in entries.items():
        *branches, leaf = name.split(".")
        if not any(branch in entries for branch in accumulate(branches, "{}.{}".format)):
            reduce(lambda node, key: node.setdefault(key, {}), branches, info)[leaf] = values
    return info | entries


class Experience(NamedTuple):
    """Demonstrations as a learner would have lived them, one episode after another."""

    features: Floats
    image: Array
    actions: Floats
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

    def returns(self, rewards: Floats, gamma: float) -> Floats:
        """The discounted sum of some rewards, from each step to the end of its episode."""
        episodes = np.split(rewards, np.flatnonzero(self.steps == 0)[1:])
        backwards = (accumulate(part[::-1], lambda rest, r: r + gamma * rest) for part in episodes)
        return np.concatenate([list(sums)[::-1] for sums in backwards])


def replay(
    problem: Problem, demonstrations: Demonstrations, shaping: Shaping | None = None
) -> Experience:
    """Put demonstrations before the task's referee, each episode until it is decided."""
    lanes = _Lanes(problem, demonstrations)
    arena = Arena(lanes, Referee(problem, lanes.count, shaping), lanes.count)
    taken, finished = [], []
    while (live := lanes.live.copy()).any():
        state, rows = arena.state, lanes.rows.copy()
        ruling = arena.step(demonstrations.actions[rows])
        whole = ruling.terminated | (state.steps + 1 == problem.episode_steps)
        finished += [episode for episode in ruling.episodes if (live & whole)[episode.env]]
        paid = (ruling.reward, ruling.shaping, state.steps)
        columns = (rows, whole, state.features, state.image, *paid, *ruling.signals.values())
        taken.append([column[live] for column in columns])
    order = np.argsort(np.concatenate([step[0] for step in taken]))
    rows, last, features, image, rewards, shaped, steps, *signals = (
        np.concatenate(column)[order] for column in zip(*taken, strict=True)
    )
    episode = (demonstrations.ends.cumsum() - demonstrations.ends)[rows]
    named = dict(zip(problem.signal_names, signals, strict=True))
    actions, whole = demonstrations.actions[rows], np.isin(episode, episode[last])
    return Experience(
        features, image, actions, rewards, shaped, steps, named, episode, finished, whole
    )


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
