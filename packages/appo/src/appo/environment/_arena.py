"""Environments that play a task, episode after episode."""

from collections.abc import Callable
from typing import Self

import numpy as np

from appo._arrays import Floats, Mask
from appo._machine import Machine
from appo.environment._backends import Backend, Step, make_backend
from appo.environment._problem import Problem, State
from appo.reward._referee import Episode, Referee, Ruling
from appo.reward._shaping import Shaping

Actor = Callable[[State], Floats]
"""Anything that chooses a row of actions for each environment."""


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

    def step(self, actions: Floats) -> Ruling:
        """Act in every environment, and start anew those whose episodes end."""
        self.last: Step = self.backend.step(self.referee.problem.actions.to_env(actions))
        ruling = self.referee.rule(self.last)
        self.state = ruling.state
        if ruling.episodes:
            self.restart(ruling.terminated | ruling.truncated)
        return ruling

    def play(self, actor: Actor, episodes: int) -> list[Episode]:
        """Whole episodes, a fixed number from each environment so that short ones don't prevail."""
        wanted = np.bincount(np.arange(episodes) % self.count, minlength=self.count)
        finished: list[Episode] = []
        while len(finished) < episodes:
            for episode in self.step(actor(self.state)).episodes:
                if wanted[episode.env]:
                    wanted[episode.env] -= 1
                    finished.append(episode)
        return finished

    def restart(self, mask: Mask) -> None:
        self.state = self.referee.reset(mask, self.backend.reset(mask))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.backend.close()
