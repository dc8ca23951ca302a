"""The scout, as the learner sees it."""

from typing import Self

import numpy as np

import twtl
from appo._arrays import Arrays, Floats, Mask
from appo.environment._problem import Problem
from appo.networks._network import Optimiser
from appo.play._passage import Passage
from appo.policy._policy import Policy
from appo.scout._contest import Contest
from appo.scout._frontier import Frontier
from appo.scout._heads import STRETCH, Foresight
from appo.scout._memory import Memory, Ring, Steps
from appo.scout._moves import Moves
from appo.scout._party import OWN, SEEKING, Lessons, Party, Trail, new_posts
from appo.scout._senses import Senses
from appo.scout._teaching import teach

_STRETCHES, _STEPS_AN_UPDATE = 64, 16
_SEARCHING = 0.8
"""The scout's share of the episodes while a goal that is due is lost."""
_LATELY = 16_384
"""The steps that lessons are drawn from, and that an emptied memory needs before it is used."""


class Scout:
    """It plays a share of the episodes, learns from all of them, and teaches the policy."""

    def __init__(self, problem: Problem, senses: Senses, rng: np.random.Generator) -> None:
        goals = twtl.Progress(problem.formula).goals
        self._foresight = Foresight(goals, senses, Moves(problem.actions), rng)
        self._contest = Contest(len(problem.stage_names))
        self._frontier, self._searching = Frontier(len(goals.names)), False
        self._memory, self._lessons = Memory(), Ring[Lessons](_LATELY)
        self.begin(0)

    @classmethod
    def start(cls, problem: Problem, wandered: Floats, rng: np.random.Generator) -> Self:
        """A new one, given the features of random play."""
        return cls(problem, Senses.of(problem.observations, wandered, rng), rng)

    def begin(self, envs: int) -> None:
        """Go on in new environments. Like them, the memory is not saved with a run."""
        self._posts = new_posts(envs, self._foresight.heads.moves)

    @property
    def called(self) -> bool:
        """Whether it has taken part in the run yet."""
        return bool(self._contest.counts.any())

    @property
    def afield(self) -> bool:
        """Whether an episode of its own is under way."""
        return bool((self._posts["role"] != OWN).any())

    def party(self, *, wanted: bool) -> Party:
        """Its orders for the next rollout. Unless it is `wanted`, it begins no episode."""
        share, failing = wanted * self._contest.share, self._contest.failing
        if self._searching:
            # It roams in the stages before that goal too, for the way may branch off there.
            share, failing = wanted * _SEARCHING, np.ones_like(failing)
        return Party(self._foresight.heads, share, self._frontier, failing, self._posts)

    def note(self, trails: list[Trail]) -> None:
        """Take in a rollout."""
        self._posts = np.concatenate([trail.posts for trail in trails])
        for trail in trails:
            self._lessons.add(trail.lessons)
            self._contest.add(trail)
            by_env = np.arange(len(trail.role)).reshape(-1, len(trail.posts)).T
            begun = trail.begun[by_env]
            begun[:, 0] = True
            self.study(Passage._make(c[by_env.ravel()] for c in trail.passage), begun.ravel())
        self._searching = any(self._frontier.lost[trail.lessons.goal].any() for trail in trails)

    def study(self, passage: Passage, begun: Mask) -> None:
        """Take in steps that are in order, but for a break before each that has `begun`."""
        senses, _, moves = self._foresight.heads
        before, actions, *led, _, gain = passage
        cells, linked = senses.cells(passage.after), ~np.roll(begun, -1)
        self._memory.add(Steps._make((before, moves.terms(actions), *led, gain, cells, linked)))
        self._frontier.add(passage, cells)

    def work(
        self, steps: int, policy: Policy, optimiser: Optimiser, rng: np.random.Generator
    ) -> None:
        """Learn and teach as much as is due for this many new steps."""
        memory, visits, taught = self._memory, self._frontier.visits, self._contest.taught
        if memory.added < min(visits.sum(), _LATELY):
            return
        if self._contest.share or taught.any():
            updates, strides = -(-steps // _STEPS_AN_UPDATE), memory.strides
            for rows in memory.batches(updates, _STRETCHES, STRETCH, rng):
                batch = memory.at(rows)
                self._foresight.update(batch, strides, visits[batch.cell] ** -0.5)
        if taught.any():
            lessons = self._lessons.at(rng.integers(len(self._lessons), size=2 * steps))
            teach(policy, optimiser, self._foresight.heads, lessons, taught, rng)

    def figures(self) -> dict[str, float]:
        """Its columns of progress.csv."""
        return {
            "scout_share": float(np.mean(self._posts["role"] != OWN)),
            "scout_success": float(self._contest.rates[SEEKING, :-1].prod()),
            "goals_unseen": int(self._frontier.unseen.sum()),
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
        return self._foresight.state | self._frontier.state | self._contest.state
