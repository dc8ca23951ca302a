"""The PPO update of eq. 10-11."""

import numpy as np

from appo._settings import Settings
from appo.networks._network import ACTOR, Optimiser
from appo.policy._mixture import clipped_loss, restrict
from appo.policy._policy import Policy
from appo.ppo._rollout import Rollout
from appo.ppo._scaling import Scaling

FIGURES = ("value_loss", "entropy", "kl", "clipped")


def update(
    policy: Policy,
    optimiser: Optimiser,
    scaling: Scaling,
    rollout: Rollout,
    settings: Settings,
    rate: float,
    rng: np.random.Generator,
) -> dict[str, float]:
    """Improve the policy on one rollout, and give the means of `FIGURES`."""
    count = len(rollout.actions)
    if not count:
        return dict.fromkeys(FIGURES, 0.0)
    assert settings.epochs is not None
    advantages = scaling.advantages(rollout.advantages)
    targets = scaling.targets(rollout.returns, policy.network)
    steps = (rollout.offline, rollout.actions, rollout.log_density, advantages, targets)
    weights = (float(settings.clip), float(settings.entropy))
    figures = np.zeros(len(FIGURES))
    # With no rate, or no gradient until a first reward comes, one pass gives the figures.
    epochs = settings.epochs if rate and (settings.entropy or rollout.advantages.any()) else 1
    for _ in range(epochs):
        for picks in np.array_split(rng.permutation(count), -(-count // settings.minibatch)):
            outputs, backward = policy.network.trace(rollout.inputs[picks], rollout.image[picks])
            restrict(outputs[ACTOR], rollout.legal[picks])
            gradient = clipped_loss(outputs, picks, steps, policy.actions.groups, *weights, figures)
            backward(gradient)
            if settings.mixture == "scalar":
                policy.network.blind_gate()
            optimiser.step(rate)
    return dict(zip(FIGURES, (figures / (count * epochs)).tolist(), strict=True))
