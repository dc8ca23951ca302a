"""Collecting a rollout, and its advantages."""

from typing import NamedTuple

import numpy as np

from appo._arrays import Array, Floats, Ints, Mask
from appo.play._arena import Arena
from appo.policy._kernels import log_density
from appo.policy._policy import Policy, draw
from appo.reward._referee import Episode


class Rollout(NamedTuple):
    """Steps of all environments, flattened into one leading axis."""

    features: Floats
    inputs: Floats
    image: Array
    rows: Floats
    offline: Floats
    actions: Floats
    log_density: Floats
    advantages: Floats
    returns: Floats
    episodes: list[Episode]


class Plan(NamedTuple):
    """How to collect the next rollout. It travels to wherever the environments are."""

    length: int
    gamma: float
    gae_lambda: float
    guidance: float
    cuts: Ints

    def follow(
        self, arena: Arena, policy: Policy, rng: np.random.Generator, envs: slice
    ) -> Rollout:
        """Collect it in an arena that holds this slice of the run's environments."""
        if shaper := arena.referee.shaper:
            shaper.weight, shaper.gamma = self.guidance, self.gamma
        return collect(
            arena, policy, self.length, rng, self.gamma, self.gae_lambda, self.cuts[envs]
        )


def collect(
    arena: Arena,
    policy: Policy,
    length: int,
    rng: np.random.Generator,
    gamma: float,
    gae_lambda: float,
    cuts: Ints | None = None,
) -> Rollout:
    """Follow the policy for `length` steps in each environment.

    `cuts` (n,) gives a step of this rollout after which each environment starts again.
    """
    rewards = np.empty((length, arena.count))
    values = np.empty((length + 1, arena.count))
    ended = np.zeros((length, arena.count), bool)
    steps, episodes = [], []
    cut_times = set() if cuts is None else set(cuts.tolist())
    for t in range(length):
        state = arena.state
        inputs, rows, offline, values[t] = policy.read(state)
        actions = draw(rows, offline, policy.actions, rng)
        steps.append((state.features, inputs, state.image, rows, offline, actions))
        ruling = arena.step(actions)
        rewards[t] = ruling.reward + ruling.shaping
        if not ruling.episodes and t not in cut_times:
            continue
        episodes += ruling.episodes
        ended[t] = ruling.terminated | ruling.truncated
        if t in cut_times and (cut := (cuts == t) & ~ended[t]).any():
            arena.restart(cut)
            ended[t] |= cut
        if (unfinished := ended[t] & ~ruling.terminated).any():
            # A time limit is not a terminal state: what would have followed still counts.
            rewards[t] += gamma * policy.values(ruling.state) * unfinished
    values[-1] = policy.values(arena.state)
    advantages = generalised_advantages(rewards, values, ended, gamma, gae_lambda)
    features, inputs, image, rows, offline, actions = map(np.concatenate, zip(*steps, strict=True))
    densities, _ = log_density(rows, offline, actions, policy.actions.groups)
    flat = (advantages.ravel(), (advantages + values[:-1]).ravel())
    return Rollout(features, inputs, image, rows, offline, actions, densities, *flat, episodes)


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
