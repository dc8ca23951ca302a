"""Demonstrations: recording them, and replaying them as if they were environments."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from appo._arrays import Array, Floats, Ints, Mask, Signals
from appo.environment._arena import Actor, Arena
from appo.environment._backends import Step
from appo.environment._problem import Problem
from appo.reward._referee import Episode, Referee
from appo.reward._shaping import Shaping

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

    def __len__(self) -> int:
        return len(self.ends)

    def step(self, problem: Problem, rows: Ints) -> Step:
        """These rows, as environments would have given them."""
        observation = problem.observations.assemble([part[rows] for part in self.next_observations])
        terminated = self.terminations[rows]
        info = {name: values[rows] for name, values in self.infos.items()}
        return Step(observation, self.rewards[rows], terminated, self.ends[rows] ^ terminated, info)

    def signals(self, problem: Problem) -> Signals:
        """The task's signals after each step."""
        observation = problem.observations.assemble(self.next_observations)
        return problem.signals(observation, self.infos, len(self))


def record(
    arena: Arena, actor: Actor, *, steps: int | None = None, episodes: int | None = None
) -> Demonstrations:
    """Play a number of steps in all, cutting the last episodes short, or of whole episodes."""
    parts = arena.referee.problem.observations.arrays
    wanted = np.bincount(np.arange(episodes or 0) % arena.count, minlength=arena.count)
    taken: list[tuple[Any, ...]] = []
    infos = []
    while wanted.any() if steps is None else len(taken) < steps // arena.count:
        state, kept = arena.state, (wanted > 0) | (steps is not None)
        actions = actor(state)
        ruling = arena.step(actions)
        step, ended = arena.last, ruling.terminated | ruling.truncated
        wanted = wanted - (ended & (wanted > 0))
        seen = [part.of(side) for side in (state.observation, step.observation) for part in parts]
        taken.append((kept, ended, step.terminated, actions, step.reward, *seen))
        infos.append(_numeric(step.info))

    keep = np.stack([step[0] for step in taken], axis=1)

    def by_episode(arrays: Any) -> Array:
        return np.asarray(np.stack(arrays, axis=1)[keep])

    _, ends, terminations, actions, rewards, *seen = map(by_episode, zip(*taken, strict=True))
    ends[keep.sum(axis=1).cumsum() - 1] = True
    always = set(infos[0]).intersection(*infos)
    info = {name: by_episode([step[name] for step in infos]) for name in sorted(always)}
    before, after = seen[: len(parts)], seen[len(parts) :]
    return Demonstrations(before, actions, after, rewards, terminations, ends, info)


def _numeric(info: dict[str, Any]) -> dict[str, Array]:
    return {
        name: values
        for name, values in info.items()
        if isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
        if not name.startswith("_") and np.all(info.get(f"_{name}", True))
    }


class Experience(NamedTuple):
    """Demonstrations as a learner would have lived them, one episode after another."""

    features: Floats
    image: Array
    actions: Floats
    rewards: Floats
    """The true reward and the shaping."""
    signals: Signals
    episode: Ints
    """Which episode each step belongs to."""
    finished: list[Episode]
    """The episodes that were not cut short."""


def replay(
    problem: Problem, demonstrations: Demonstrations, shaping: Shaping | None = None
) -> Experience:
    """Put demonstrations before the task's referee. Steps after an episode is decided are left out."""
    lanes = _Lanes(problem, demonstrations)
    arena = Arena(lanes, Referee(problem, lanes.count, shaping), lanes.count)
    taken, finished = [], []
    while (live := lanes.live.copy()).any():
        state, rows = arena.state, lanes.rows.copy()
        ruling = arena.step(demonstrations.actions[rows])
        whole = ruling.terminated | (state.steps + 1 == problem.episode_steps)
        finished += [episode for episode in ruling.episodes if (live & whole)[episode.env]]
        reward = ruling.reward + ruling.shaping
        columns = (rows, state.features, state.image, reward, *ruling.signals.values())
        taken.append([column[live] for column in columns])
    order = np.argsort(np.concatenate([step[0] for step in taken]))
    rows, features, image, rewards, *signals = (
        np.concatenate(column)[order] for column in zip(*taken, strict=True)
    )
    episode = (demonstrations.ends.cumsum() - demonstrations.ends)[rows]
    named = dict(zip(problem.signal_names, signals, strict=True))
    return Experience(
        features, image, demonstrations.actions[rows], rewards, named, episode, finished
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
