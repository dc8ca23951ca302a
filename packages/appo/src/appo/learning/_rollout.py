"""Collecting a rollout, and its advantages."""

from typing import NamedTuple

import numpy as np

from appo._arrays import Array, Floats, Mask
from appo.environment._arena import Arena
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


def collect(
    arena: Arena,
    policy: Policy,
    length: int,
    rng: np.random.Generator,
    gamma: float,
    gae_lambda: float,
) -> Rollout:
    """Follow the policy for `length` steps in each environment."""
    rewards = np.empty((length, arena.count))
    values = np.empty((length + 1, arena.count))
    ended = np.zeros((length, arena.count), bool)
    steps, episodes = [], []
    for t in range(length):
        state = arena.state
        inputs, rows, offline, values[t] = policy.read(state)
        actions = draw(rows, offline, policy.actions, rng)
        steps.append((state.features, inputs, state.image, rows, offline, actions))
        ruling = arena.step(actions)
        rewards[t] = ruling.reward + ruling.shaping
        if ruling.episodes:
            episodes += ruling.episodes
            ended[t] = ruling.terminated | ruling.truncated
            if ruling.truncated.any():
                # A time limit is not a terminal state: what would have followed still counts.
                rewards[t] += gamma * policy.values(ruling.state) * ruling.truncated
    values[-1] = policy.values(arena.state)
    advantages = generalised_advantages(rewards, values, ended, gamma, gae_lambda)
    features, inputs, image, rows, offline, actions = map(np.concatenate, zip(*steps, strict=True))
    densities, _ = log_density(rows, offline, actions, policy.actions.groups)
    flat = (advantages.ravel(), (advantages + values[:-1]).ravel())
    return Rollout(features, inputs, image, rows, offline, actions, densities, *flat, episodes)


def generalised_advantages(
    rewards: Floats, values: Floats, ended: Mask, gamma: float, gae_lambda: float
) -> Floats:
    """Eq. 12, for rewards (T, n) and values (T + 1, n). Nothing flows back over an episode's end."""
    discount = gamma * ~ended
    advantages: Floats = rewards + discount * values[1:] - values[:-1]
    carry = gae_lambda * discount
    for t in reversed(range(len(rewards) - 1)):
        advantages[t] += carry[t] * advantages[t + 1]
    return advantages
