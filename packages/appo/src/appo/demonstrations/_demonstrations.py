"""Demonstrations, and recording them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from appo._arrays import Array, Floats, Ints, Mask
from appo._machine import Machine
from appo.environment._backends import Step
from appo.environment._problem import Problem, State
from appo.play._arena import Actor, Arena, random_actor
from appo.reward._referee import Ruling

TRIAL_STEPS, TRIAL_ENVS = 2048, 8
"""Few environments, so that a few thousand steps are whole episodes."""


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
    legal: Mask
    """What each action was chosen from, as in `State`. With no columns, that is not known."""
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


class Recorder:
    """Notes down what an actor does in an arena."""

    def __init__(self, arena: Arena, actor: Actor) -> None:
        self._arena, self._actor = arena, actor
        self._parts = arena.referee.problem.observations.arrays
        self._steps: list[tuple[Array, ...]] = []
        self._infos: list[dict[str, Array]] = []

    def until(self, steps: int) -> Demonstrations:
        """All that has been played once there are this many steps. The last episodes are cut."""
        arena = self._arena
        while len(self._steps) < max(steps // arena.count, 1):
            self._note(arena.step(self._act(arena.state)), np.ones(arena.count, bool))
        return self._so_far()

    def episodes(self, count: int) -> Demonstrations:
        """Whole episodes, a fixed number from each environment."""
        for ruling, kept in self._arena.watch(self._act, count):
            self._note(ruling, kept)
        return self._so_far()

    def _act(self, state: State) -> Floats:
        self._before, self._actions = state, self._actor(state)
        return self._actions

    def _note(self, ruling: Ruling, kept: Mask) -> None:
        step, ended = self._arena.last, ruling.terminated | ruling.truncated
        sides, chosen = (
            (self._before.observation, step.observation),
            (self._before.legal, self._actions),
        )
        seen = [part.of(side) for side in sides for part in self._parts]
        self._steps.append((kept, ended, step.terminated, *chosen, step.reward, *seen))
        self._infos.append(dict(flat_entries(step.info)))

    def _so_far(self) -> Demonstrations:
        keep = np.stack([step[0] for step in self._steps], axis=1)

        def by_episode(arrays: Sequence[Array]) -> Array:
            return np.asarray(np.stack(arrays, axis=1)[keep])

        columns = map(by_episode, zip(*self._steps, strict=True))
        _, ends, terminations, legal, actions, rewards, *seen = columns
        ends[keep.sum(axis=1).cumsum() - 1] = True
        shapes = [{(name, v.shape) for name, v in info.items()} for info in self._infos]
        always = sorted(name for name, _ in set.intersection(*shapes))
        infos = {name: by_episode([step[name] for step in self._infos]) for name in always}
        before, after = seen[: len(self._parts)], seen[len(self._parts) :]
        return Demonstrations(before, actions, after, rewards, terminations, ends, infos, legal)


def random_play(
    problem: Problem, count: int, steps: int, rng: np.random.Generator, machine: Machine
) -> tuple[Demonstrations, Floats]:
    """Random steps, and the root mean square of each predicate's margin in them."""
    with Arena.open(problem, count, rng, machine) as arena:
        played = Recorder(arena, random_actor(problem.actions, rng)).until(steps)
    step = played.step(problem, np.arange(len(played)))
    signals = problem.signals(step.observation, step.info, len(played))
    # One episode at a time, so that `prev` never looks into another.
    edges = [0, *np.flatnonzero(played.ends) + 1] if problem.formula.lookback else [0, len(played)]
    episodes = ({name: values[a:b] for name, values in signals.items()} for a, b in pairwise(edges))
    margins = np.hstack([problem.formula.margins(episode) for episode in episodes])
    finite = np.where(np.isfinite(margins), margins, 0).astype(float)
    scales = np.array([np.sqrt(np.mean(row**2)) for row in finite])
    return played, np.where(scales > 0, scales, 1.0)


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
