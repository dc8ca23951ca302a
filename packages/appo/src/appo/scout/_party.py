"""The scout at play, in some of a rollout's episodes."""

from typing import NamedTuple

import numpy as np

from appo._arrays import Array, Floats, Ints, Mask
from appo.play._arena import Arena
from appo.play._passage import Passage, take_step
from appo.reward._guidance import distances
from appo.reward._referee import Ruling
from appo.reward._shaping import Rates
from appo.scout._frontier import Frontier
from appo.scout._heads import Heads
from appo.scout._moves import Moves

OWN, SEEKING, STRAYING, ROAMING = range(4)
"""Who acts: the policy, or the scout. That goes straight for the goal, or with some random moves on
the way, or for new places."""
_ROAMING, _STRAYING = 0.25, 0.2
"""The shares of those attempts in a stage in which the scout always fails."""
_WHIM, _LEAST_WHIM, _LONGEST_WHIM = 0.1, 0.02, 16
_WHIM_TAIL = 2.5


class Lessons(NamedTuple):
    """n states, as it takes to teach the policy in them."""

    features: Floats
    offline: Floats
    """What the mixture's frozen half made of the state."""
    legal: Mask
    stage: Ints
    goal: Ints
    """The goal that was due."""


class Trail(NamedTuple):
    """What some environments did in a rollout. The rows of one moment come before the next's."""

    lessons: Lessons
    passage: Passage
    begun: Mask
    """Where a step was the first of its episode."""
    role: Ints
    outcome: Ints
    """1 where a step met its stage, and -1 where the attempt failed."""
    pay: Floats
    """The shaping of each step."""
    posts: Array

    @property
    def own(self) -> Mask:
        return np.asarray(self.role == OWN)


def new_posts(count: int, moves: Moves) -> Array:
    """What is remembered of each environment's episode from one rollout to the next."""
    numbers = [(name, np.int64) for name in ("role", "stage", "goal", "left")]
    return np.zeros(count, [*numbers, ("whim", np.int64, (len(moves.groups),))])


class Party(NamedTuple):
    """The scout's orders for one rollout. They travel to wherever the environments are."""

    heads: Heads
    share: float
    """The chance that an episode is the scout's."""
    frontier: Frontier
    failing: Floats
    """How often the scout fails in each stage."""
    posts: Array

    def outing(self, arena: Arena, envs: slice, rng: np.random.Generator) -> "Outing":
        return Outing(self._replace(posts=self.posts[envs].copy()), arena, rng)


class Outing:
    """An arena in which the scout's episodes ignore the policy's actions."""

    def __init__(self, party: Party, arena: Arena, rng: np.random.Generator) -> None:
        self._party, self._arena, self._rng = party, arena, rng
        self._goals = arena.referee.monitor.progress.goals
        self._steps: list[tuple[Array, ...]] = []

    def step(self, actions: Floats, rates: Rates) -> Ruling:
        """As `Arena.step`, but the ruling lists the policy's own episodes only."""
        arena, (heads, *_, posts) = self._arena, self._party
        state, role = arena.state, posts["role"]
        best, values = heads.moves.best(heads.outputs(state.features), state.legal)
        self._assign(values[:, :-1])
        own = role == OWN
        moves = best[np.arange(arena.count), np.where(role == ROAMING, -1, posts["goal"])]
        scouted = heads.moves.actions(self._varied(moves, values[:, -1]))
        scouted = arena.referee.problem.actions.made_legal(scouted, state.legal, self._rng)
        ruling, passage = take_step(arena, np.where(own[:, None], actions, scouted), rates)
        after = ruling.state
        closed = ruling.terminated | ruling.truncated | (after.clock == 0)
        outcome = np.where((after.stage > state.stage) | (ruling.reward > 0), 1, -1 * closed)
        due = (state.legal, state.stage, posts["goal"].copy())
        self._steps.append((state.steps == 0, role.copy(), outcome, ruling.shaping, *due, *passage))
        return ruling._replace(episodes=[e for e in ruling.episodes if own[e.env]])

    def _assign(self, values: Floats) -> None:
        """Give each new episode to the policy or the scout, and each environment its goal."""
        (_, share, frontier, failing, posts), state = self._party, self._arena.state
        role, deadlines = posts["role"], self._goals.deadlines
        soonest = deadlines.min(axis=1, keepdims=True)
        prospects = values - distances(self._goals.gaps) * (state.steps[:, None] > 0)
        goal = np.where(deadlines == soonest, prospects, -np.inf).argmax(axis=1)
        posts["goal"] = np.where(np.isfinite(soonest[:, 0]), goal, posts["goal"])
        if (turned := (state.clock == 0) | (state.stage != posts["stage"])).any():
            draws, stuck = self._rng.random((2, len(goal))), failing[state.stage]
            scouted = np.where(state.steps == 0, draws[0] < share, role != OWN)
            limits = np.cumsum([_ROAMING * stuck**3, _STRAYING * stuck], axis=0)
            role[turned] = (scouted * (SEEKING + (draws[1] < limits).sum(axis=0)))[turned]
            posts["stage"] = state.stage
        role[(role != OWN) & frontier.lost[posts["goal"]]] = ROAMING

    def _varied(self, moves: Ints, promise: Floats) -> Ints:
        """Now and then a random move, kept up for some steps (Dabney et al., 2021).

        In roaming they come once a place is about as new as any that the novelty head promises.
        """
        (heads, _, frontier, _, posts), rng = self._party, self._rng
        novelty = (frontier.visits[heads.senses.cells(self._arena.state.features)] + 1) ** -0.5
        arrived = np.maximum(novelty / np.maximum(promise, 1e-3), _LEAST_WHIM)
        chance = np.where(posts["role"] == ROAMING, arrived, _WHIM)
        free = (posts["role"] > SEEKING) & (posts["left"] <= 0)
        if count := np.count_nonzero(new := free & (rng.random(len(moves)) < chance)):
            posts["left"][new] = np.minimum(rng.zipf(_WHIM_TAIL, count), _LONGEST_WHIM)
            posts["whim"][new] = rng.integers(heads.moves.groups, size=(count, moves.shape[1]))
        posts["left"] -= 1
        return np.where(posts["left"][:, None] >= 0, posts["whim"], moves)

    def trail(self, features: Floats, offline: Floats) -> Trail:
        """All steps so far, given the features and the offline rows of the states before them."""
        columns = map(np.concatenate, zip(*self._steps, strict=True))
        begun, role, outcome, pay, legal, stage, goal, *passage = columns
        lessons = Lessons(features, offline, legal, stage, goal)
        return Trail(lessons, Passage._make(passage), begun, role, outcome, pay, self._party.posts)
