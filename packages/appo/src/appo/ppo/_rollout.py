"""Collecting a rollout, and its advantages."""

from typing import NamedTuple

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


class Rollout(NamedTuple):
    """Steps of all environments, flattened into one leading axis."""

    features: Floats
    inputs: Floats
    image: Array
    legal: Mask
    rows: Floats
    offline: Floats
    actions: Floats
    log_density: Floats
    advantages: Floats
    returns: Floats
    episodes: list[Episode]
    trails: list[Trail]
    """With a scout, all steps as it needs them. The fields above are of the policy's own steps."""


class Collection(NamedTuple):
    """How to collect the next rollout. It travels to wherever the environments are."""

    length: int
    rates: Rates
    gae_lambda: float
    scaling: Scaling
    cuts: Ints
    """For each environment of the run, a step of this rollout after which it starts again."""
    party: Party | None = None
    """The scout, if it plays some of the episodes."""

    def run(self, arena: Arena, policy: Policy, rng: np.random.Generator, envs: slice) -> Rollout:
        """Follow the policy in an arena that holds this slice of the run's environments."""

        def value(state: State) -> Floats:
            return self.scaling.values(policy.outputs(state.features, state.image)[CRITIC, :, 0])

        rewards = np.empty((self.length, arena.count))
        values = np.empty((self.length + 1, arena.count))
        ended = np.zeros((self.length, arena.count), bool)
        steps, episodes = [], []
        gamma, cuts, cut_times = self.rates.gamma, self.cuts[envs], set(self.cuts[envs].tolist())
        outing = self.party.outing(arena, envs, rng) if self.party else None
        for t in range(self.length):
            state = arena.state
            inputs, rows, offline, critic = policy.read(state)
            values[t] = self.scaling.values(critic)
            actions = draw(rows, offline, policy.actions, rng)
            steps.append((state.features, inputs, state.image, state.legal, rows, offline, actions))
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
        advantages = generalised_advantages(rewards, values, ended, gamma, self.gae_lambda)
        *seen, rows, offline, actions = map(np.concatenate, zip(*steps, strict=True))
        densities, _ = log_density(rows, offline, actions, policy.actions.groups)
        flat = (advantages.ravel(), (advantages + values[:-1]).ravel())
        columns = (*seen, rows, offline, actions, densities, *flat)
        if outing is None:
            return Rollout._make((*columns, episodes, []))
        trail = outing.trail(seen[0], offline)
        return Rollout._make((*(column[trail.own] for column in columns), episodes, [trail]))


def generalised_advantages(
    rewards: Floats, values: Floats, ended: Mask, gamma: float, gae_lambda: float
) -> Floats:
    """Eq. 12, for rewards (T, n) and values (T + 1, n). Nothing crosses an episode's end."""
    discount = gamma * ~ended
    advantages: Floats = rewards + discount * values[1:] - values[:-1]
    carry = gae_lambda * discount
    for t in reversed(range(len(rewards) - 1)):
        advantages[t] += carry[t] * advantages[t + 1]
    return advantages
