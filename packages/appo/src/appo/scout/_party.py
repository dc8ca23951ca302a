"""The scout at play, in some of a rollout's episodes."""

from typing import NamedTuple

import numpy as np

from appo._arrays import Array, Floats, Ints, Mask
from appo.play._arena import Arena
from appo.reward._referee import Ruling
from appo.reward._shaping import Rates
from appo.scout._heads import Heads
from appo.scout._memory import Steps
from appo.scout._moves import Moves

OWN, SEEKING, STRAYING, ROAMING = range(4)
"""Who acts: the policy, or the scout. That goes straight for the goal, or with some random moves on
the way, or for new places."""
_ROAMING, _STRAYING = 0.25, 0.35
"""The shares of those attempts in a stage in which the scout always fails."""
_WHIM, _LONGEST_WHIM = 0.1, 16


class Trail(NamedTuple):
    """What some environments did in a rollout."""

    steps: Steps
    role: Ints
    outcome: Ints
    """1 where a step met its stage, and -1 where the attempt failed."""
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
    unseen: Mask
    """The goals that no step has reached yet."""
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
        arena, goals, (heads, *_, posts) = self._arena, self._goals, self._party
        state, role = arena.state, posts["role"]
        best, values = heads.moves.best(heads.outputs(state.features), state.legal)
        self._assign(values[:, :-1])
        own = role == OWN
        moves = best[np.arange(arena.count), np.where(role == ROAMING, -1, posts["goal"])]
        scouted = heads.moves.actions(self._varied(moves))
        scouted = arena.referee.problem.actions.made_legal(scouted, state.legal, self._rng)
        actions = np.where(own[:, None], actions, scouted)
        ruling = arena.step(actions, rates)
        after = ruling.state
        ended = ruling.terminated | ruling.truncated
        closed = ended | (after.clock == 0)
        outcome = np.where((after.stage > state.stage) | (ruling.reward > 0), 1, -1 * closed)
        before = (role.copy(), outcome, state.legal, state.stage, posts["goal"].copy(), actions)
        # An episode's last step need not have a mask.
        led = (after.features, arena.state.legal | ended[:, None], arena.last.terminated.copy())
        self._steps.append((*before, *led, goals.reached, goals.guarded, goals.nearness))
        return ruling._replace(episodes=[e for e in ruling.episodes if own[e.env]])

    def _assign(self, values: Floats) -> None:
        """Give each new episode to the policy or the scout, and each environment its goal."""
        (_, share, unseen, failing, posts), state = self._party, self._arena.state
        role, deadlines = posts["role"], self._goals.deadlines
        soonest = deadlines.min(axis=1, keepdims=True)
        goal = np.where(deadlines == soonest, values, -1).argmax(axis=1)
        posts["goal"] = np.where(np.isfinite(soonest[:, 0]), goal, posts["goal"])
        if (turned := (state.clock == 0) | (state.stage != posts["stage"])).any():
            draws = self._rng.random((2, len(goal)))
            scouted = np.where(state.steps == 0, draws[0] < share, role != OWN)
            limits = np.outer([_ROAMING, _STRAYING], failing[state.stage]).cumsum(axis=0)
            role[turned] = (scouted * (SEEKING + (draws[1] < limits).sum(axis=0)))[turned]
            posts["stage"] = state.stage
        role[(role != OWN) & unseen[posts["goal"]]] = ROAMING

    def _varied(self, moves: Ints) -> Ints:
        """Now and then a random move, kept up for some steps (Dabney et al., 2021)."""
        (heads, *_, posts), rng = self._party, self._rng
        free = (posts["role"] > SEEKING) & (posts["left"] <= 0)
        if count := np.count_nonzero(new := free & (rng.random(len(moves)) < _WHIM)):
            posts["left"][new] = np.minimum(rng.zipf(2, count), _LONGEST_WHIM)
            posts["whim"][new] = rng.integers(heads.moves.groups, size=(count, moves.shape[1]))
        posts["left"] -= 1
        return np.where(posts["left"][:, None] >= 0, posts["whim"], moves)

    def trail(self, features: Floats, offline: Floats) -> Trail:
        """All steps so far, given the features and the offline rows of the states before them."""
        (senses, _, moves), *_, posts = self._party
        columns = map(np.concatenate, zip(*self._steps, strict=True))
        role, outcome, legal, stage, goal, actions, after, *seen = columns
        led = (moves.terms(actions), after[:, : len(senses.shift)], senses.cells(after))
        steps = Steps(features, offline, legal, stage, goal, *led, *seen)
        return Trail(steps, role, outcome, posts)
