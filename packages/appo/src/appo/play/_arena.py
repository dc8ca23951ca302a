"""Environments that play a task, episode after episode."""

from collections.abc import Callable, Iterator
from typing import Self

import numpy as np

from appo._arrays import Floats, Mask
from appo._errors import AppoError
from appo._machine import Machine
from appo.environment._backends import Backend, Step, make_backend
from appo.environment._problem import Problem, State
from appo.environment._spaces import Actions
from appo.reward._referee import Episode, Referee, Ruling
from appo.reward._shaping import WHOLE, Rates, Shaping

Actor = Callable[[State], Floats]
"""Anything that chooses a row of actions for each environment."""
_MOST_ENVS = 50


def random_actor(actions: Actions, rng: np.random.Generator) -> Actor:
    """Uniformly random actions."""

    def act(state: State) -> Floats:
        shape = (len(state.features), actions.size)
        if actions.choices:
            rows = rng.integers(actions.groups, size=shape).astype(np.float32)
            return actions.made_legal(rows, state.legal, rng)
        return rng.uniform(-1, 1, shape).astype(np.float32)

    return act


class Arena:
    """n environments and their referee. `state` is always one that an action can follow."""

    def __init__(self, backend: Backend, referee: Referee, count: int) -> None:
        self.backend, self.referee, self.count = backend, referee, count
        self.restart(np.ones(count, bool))

    @classmethod
    def open(
        cls,
        problem: Problem,
        count: int,
        rng: np.random.Generator,
        machine: Machine,
        shaping: Shaping | None = None,
    ) -> Self:
        # Both back ends seed environment i with seed + i, so neighbouring seeds would overlap.
        seed = int(rng.integers(2**30))
        backend = make_backend(problem.task, count, seed, machine)
        return cls(backend, Referee(problem, count, shaping), count)

    def step(self, actions: Floats, rates: Rates = WHOLE) -> Ruling:
        """Act in every environment, and start anew those whose episodes end."""
        layout, legal = self.referee.problem.actions, self.state.legal
        if legal.size and not layout.allowed(actions, legal).all():
            raise AppoError("A policy chose an action that the mask forbids. It was not taken.")
        self.last: Step = self.backend.step(layout.to_env(actions))
        ruling = self.referee.rule(self.last, rates)
        if ruling.episodes:
            self.restart(ruling.terminated | ruling.truncated)
        else:
            self._stand_at(ruling.state)
        return ruling

    def play(self, actor: Actor, episodes: int) -> list[Episode]:
        """Whole episodes of an actor."""
        return [episode for ruling, _ in self.watch(actor, episodes) for episode in ruling.episodes]

    def watch(self, actor: Actor, episodes: int) -> Iterator[tuple[Ruling, Mask]]:
        """Each step of whole episodes, and the environments in which it counts.

        Each environment plays a fixed number, so that short episodes don't prevail.
        """
        wanted = np.bincount(np.arange(episodes) % self.count, minlength=self.count)
        while (counts := wanted > 0).any():
            ruling = self.step(actor(self.state))
            wanted -= counts & (ruling.terminated | ruling.truncated)
            yield ruling._replace(episodes=[e for e in ruling.episodes if counts[e.env]]), counts

    def restart(self, mask: Mask) -> None:
        """Start new episodes where `mask` is set."""
        self._stand_at(self.referee.reset(mask, self.backend.reset(mask)))

    def _stand_at(self, state: State) -> None:
        """Only here is the mask read, for an episode's last step need not have one."""
        legal = self.referee.problem.masks.of(state.observation, self.backend, self.count)
        self.state: State = state._replace(legal=legal)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.backend.close()


def play(
    problem: Problem, actor: Actor, episodes: int, rng: np.random.Generator, machine: Machine
) -> list[Episode]:
    """Whole episodes in new environments, with no shaping."""
    count = min(episodes, _MOST_ENVS, int(problem.task.settings.get("envs", episodes)))
    with Arena.open(problem, count, rng, machine) as arena:
        return arena.play(actor, episodes)
