"""The latest rollouts, from which each update draws its steps.

One short rollout holds few ends of episodes, so that its advantages are mostly the critic's guess.
In a window, the steps of earlier rollouts are judged by what really came of them.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from appo._arrays import Array, Floats, Mask
from appo.networks._network import ACTOR, CRITIC
from appo.policy._mixture import log_density, restrict
from appo.policy._policy import Policy
from appo.ppo._rollout import Played, Rollout
from appo.ppo._scaling import Scaling

_MOST_LOG_WEIGHT = np.float32(np.log(2))


class Batch(NamedTuple):
    """The policy's own steps, along one axis."""

    inputs: Floats
    image: Array
    legal: Mask
    offline: Floats
    actions: Floats
    log_density: Floats
    """Under the policy as the update finds it, which is what PPO's ratio is clipped around."""
    advantages: Floats
    returns: Floats
    weights: Floats
    """How many times likelier that policy finds the action than the one that chose it did."""
    fresh: int
    """How many of the steps are from the last rollout."""


class Window:
    def __init__(self, rollouts: int, gae_lambda: float, scaling: Scaling) -> None:
        self._earlier: deque[Played] = deque(maxlen=rollouts - 1)
        self._gae_lambda, self._scaling = gae_lambda, scaling

    def batch(self, rollout: Rollout, policy: Policy, gamma: float) -> Batch:
        """Take in the rollout that this policy has just played, after those before it."""
        played = last = rollout.played
        if self._earlier:
            played = Played._make(map(np.concatenate, zip(*self._earlier, last, strict=True)))
        self._earlier.append(last)
        flat = Played._make(column.reshape(played.own.size, *column.shape[2:]) for column in played)
        inputs, values = policy.normaliser(flat.features), rollout.values
        densities = flat.log_density.copy()
        if old := played.own.size - last.own.size:
            outputs = policy.network.outputs(inputs[:old], flat.image[:old])
            chosen = (flat.offline[:old], flat.actions[:old], policy.actions.groups)
            densities[:old], _ = log_density(restrict(outputs[ACTOR], flat.legal[:old]), *chosen)
            earlier = self._scaling.values(outputs[CRITIC, :, 0])
            values = np.concatenate([earlier.reshape(-1, values.shape[1]), values])
        gains = generalised_advantages(
            played.rewards, values, played.ended, gamma, self._gae_lambda
        )
        weights = np.exp(np.minimum(densities - flat.log_density, _MOST_LOG_WEIGHT))
        targets = (densities, gains.ravel(), (gains + values[:-1]).ravel(), weights)
        columns = (inputs, flat.image, flat.legal, flat.offline, flat.actions, *targets)
        own = slice(None) if flat.own.all() else flat.own
        return Batch._make((*(column[own] for column in columns), int(last.own.sum())))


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
