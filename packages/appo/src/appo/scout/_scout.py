"""The scout, as the learner sees it."""

from typing import Self

import numpy as np

import twtl
from appo._arrays import Arrays, Floats
from appo.environment._problem import Problem
from appo.networks._network import Optimiser
from appo.policy._policy import Policy
from appo.scout._contest import Contest
from appo.scout._heads import Foresight
from appo.scout._memory import Memory
from appo.scout._moves import Moves
from appo.scout._party import OWN, SEEKING, Party, Trail, new_posts
from appo.scout._senses import CELLS, Senses
from appo.scout._teaching import teach

_BATCH, _STEPS_AN_UPDATE = 256, 16
_LATELY = 16_384
"""The steps that lessons are drawn from, and that an emptied memory needs before it is used."""


class Scout:
    """It plays a share of the episodes, learns from all of them, and teaches the policy."""

    def __init__(self, problem: Problem, senses: Senses, rng: np.random.Generator) -> None:
        goals = twtl.Progress(problem.formula).goals
        self._foresight = Foresight(goals, senses, Moves(problem.actions), rng)
        self._contest = Contest(len(problem.stage_names))
        self._visits = np.zeros(CELLS, np.float32)
        self._unseen = np.ones(len(goals.names), bool)
        self.begin(0)

    @classmethod
    def start(cls, problem: Problem, wandered: Floats, rng: np.random.Generator) -> Self:
        """A new one, given the features of random play."""
        return cls(problem, Senses.of(problem.observations, wandered, rng), rng)

    def begin(self, envs: int) -> None:
        """Go on in new environments. Like them, the memory is not saved with a run."""
        self._posts, self._memory = new_posts(envs, self._foresight.heads.moves), Memory()

    @property
    def called(self) -> bool:
        """Whether it has taken part in the run yet."""
        return bool(self._visits.any())

    @property
    def afield(self) -> bool:
        """Whether an episode of its own is under way."""
        return bool((self._posts["role"] != OWN).any())

    def party(self, *, wanted: bool) -> Party:
        """Its orders for the next rollout. Unless it is `wanted`, it begins no episode."""
        share, failing = wanted * self._contest.share, 1 - self._contest.rates[SEEKING]
        return Party(self._foresight.heads, share, self._unseen, failing, self._posts)

    def note(self, trails: list[Trail]) -> None:
        """Take in a rollout."""
        self._posts = np.concatenate([trail.posts for trail in trails])
        for trail in trails:
            self._memory.add(steps := trail.steps)
            self._contest.add(trail)
            np.add.at(self._visits, steps.cell, 1)
            self._unseen &= ~(steps.reached & steps.guarded).any(axis=0)

    def work(
        self, steps: int, policy: Policy, optimiser: Optimiser, rng: np.random.Generator
    ) -> None:
        """Learn and teach as much as is due for this many new steps."""
        memory, taught = self._memory, self._contest.taught
        if memory.added < min(self._visits.sum(), _LATELY):
            return
        if self._contest.share or taught.any():
            for rows in memory.batches(-(-steps // _STEPS_AN_UPDATE), _BATCH, rng):
                batch = memory.at(rows)
                self._foresight.update(batch, self._visits[batch.cell] ** -0.5)
        if taught.any():
            lesson = memory.at(memory.recent((2 * steps,), _LATELY, rng))
            teach(policy, optimiser, self._foresight.heads, lesson, taught, rng)

    def figures(self) -> dict[str, float]:
        """Its columns of progress.csv."""
        return {
            "scout_share": float(np.mean(self._posts["role"] != OWN)),
            "scout_success": float(self._contest.rates[SEEKING, :-1].prod()),
            "goals_unseen": int(self._unseen.sum()),
        }

    def arrays(self) -> Arrays:
        return {name: array.copy() for name, array in self._state.items()}

    @classmethod
    def restore(cls, problem: Problem, arrays: Arrays) -> Self:
        senses = Senses._make(arrays[name].copy() for name in Senses._fields)
        scout = cls(problem, senses, np.random.default_rng(0))
        for name, array in scout._state.items():
            array[...] = arrays[name].reshape(array.shape)
        return scout

    @property
    def _state(self) -> Arrays:
        own: Arrays = {"visits": self._visits, "unseen": self._unseen}
        return self._foresight.state | own | {"contest": self._contest.counts}
