"""All that a run is given."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from appo._machine import Machine
from appo._settings import Settings
from appo.environment._problem import Problem
from appo.play._arena import Actor, play
from appo.reward._referee import Episode

START, SUMMARY, CLONE, CHOICE = 1, 2, 3, 4
"""Each of these has random numbers of its own, so that none of them disturbs training."""


class Setup(NamedTuple):
    problem: Problem
    settings: Settings
    machine: Machine

    def rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, 0, purpose])

    def test(self, actor: Callable[[np.random.Generator], Actor], purpose: int) -> list[Episode]:
        """Fresh episodes: `evaluation_episodes` for the summary, and otherwise a quarter."""
        rng, count = self.rng(purpose), self.settings.evaluation_episodes
        count = count if purpose == SUMMARY else -(-count // 4)
        return play(self.problem, actor(rng), count, rng, self.machine)
