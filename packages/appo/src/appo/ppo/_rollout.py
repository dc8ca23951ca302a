"""Collecting a rollout."""

from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from appo._arrays import Array, Floats, Ints, Mask
from appo.environment._problem import State
from appo.networks._network import CRITIC
from appo.play._arena import Arena
from appo.policy._mixture import log_density
from appo.policy._policy import Policy, draw
from appo.ppo._scaling import Scaling
from appo.reward._referee import Episode
from appo.reward._shaping import Rates
from appo.scout._party import Party, Trail


class Played(NamedTuple):
    """T steps of n environments. Each array begins with those two axes."""

    features: Floats
    image: Array
    legal: Mask
    offline: Floats
    actions: Floats
    log_density: Floats
    """Of the action, under the policy that chose it."""
    rewards: Floats
    ended: Mask
    own: Mask
    """Where the policy acted, and not the scout."""


class Rollout(NamedTuple):
    played: Played
    rows: Floats
    """(T, n, width + 1): the actor's."""
    values: Floats
    """(T + 1, n): the critic's, with those of the states in which the rollout stopped."""
    episodes: list[Episode]
    trails: list[Trail]
    """With a scout, the steps as it needs them."""

    @classmethod
    def beside(cls, parts: list[Self]) -> Self:
        """One rollout of all the environments that these had shares of."""
        played, rows, values, episodes, trails = zip(*parts, strict=True)
        whole = Played._make(map(np.hstack, zip(*played, strict=True)))
        ends = (list(chain(*episodes)), list(chain(*trails)))
        return cls(whole, np.hstack(rows), np.hstack(values), *ends)


class Collection(NamedTuple):
    """How to collect the next rollout. It travels to wherever the environments are."""

    length: int
    rates: Rates
    scaling: Scaling
    cuts: Ints
    """For each environment of the run, a step of this rollout after which it starts again."""
    party: Party | None = None
    """The scout, if it plays some of the episodes."""

    def run(self, arena: Arena, policy: Policy, rng: np.random.Generator, envs: slice) -> Rollout:
        """Follow the policy in an arena that holds this slice of the run's environments."""

        def value(state: State) -> Floats:
            return self.scaling.values(policy.outputs(state.features, state.image)[CRITIC, :, 0])

        shape = (self.length, arena.count)
        rewards, ended = np.empty(shape), np.zeros(shape, bool)
        values = np.empty((self.length + 1, arena.count))
        steps, episodes = [], []
        gamma, cuts, cut_times = self.rates.gamma, self.cuts[envs], set(self.cuts[envs].tolist())
        outing = self.party.outing(arena, envs, rng) if self.party else None
        for t in range(self.length):
            state = arena.state
            _, rows, offline, critic = policy.read(state)
            values[t] = self.scaling.values(critic)
            actions = draw(rows, offline, policy.actions, rng)
            steps.append((rows, state.features, state.image, state.legal, offline, actions))
            ruling = (outing or arena).step(actions, self.rates)
            rewards[t] = ruling.reward + ruling.shaping
            ended[t] = ruling.terminated | ruling.truncated
            if t not in cut_times and not ended[t].any():
                continue
            episodes += ruling.episodes
            if t in cut_times and (cut := (cuts == t) & ~ended[t]).any():
                arena.restart(cut)
                ended[t] |= cut
            if (unfinished := ended[t] & ~ruling.terminated).any():
                # A time limit is not a terminal state: what would have followed still counts.
                rewards[t] += gamma * value(ruling.state) * unfinished
        values[-1] = value(arena.state)
        flat = list(map(np.concatenate, zip(*steps, strict=True)))
        rows, features, _, _, offline, actions = flat
        flat.append(log_density(rows, offline, actions, policy.actions.groups)[0])
        trails = [outing.trail(features, offline)] if outing else []
        own = trails[0].own.reshape(shape) if trails else np.ones(shape, bool)
        rows, *seen = (column.reshape(shape + column.shape[1:]) for column in flat)
        return Rollout(Played._make((*seen, rewards, ended, own)), rows, values, episodes, trails)
