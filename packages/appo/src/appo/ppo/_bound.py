"""The terms of theorem 6, estimated on the offline policy's own steps."""

from typing import NamedTuple, Self

import numpy as np

from appo._arrays import Array, Floats, Mask
from appo.demonstrations._replay import Experience
from appo.environment._masks import UNRESTRICTED
from appo.policy._mixture import alpha_of, log_density, restrict
from appo.policy._policy import Policy

_SAMPLE = 256


def penalty(advantage: float, alpha: float, gamma: float) -> float:
    """The last term of eq. 19. With a total variation for alpha it is that of eq. 30."""
    return 2 * advantage * gamma * alpha**2 / (1 - gamma) ** 2 if gamma < 1 else np.inf


class BoundSample(NamedTuple):
    """A sample of the demonstrations, with what the offline policy's advantage was at each step."""

    features: Floats
    image: Array
    actions: Floats
    offline: Floats
    log_density: Floats
    advantages: Floats
    """The true return that followed, less the mean one at that step of an episode."""
    visits: Floats
    """How many discounted steps of one episode each row stands for."""
    legal: Mask = UNRESTRICTED

    @classmethod
    def of(cls, clone: Policy, lived: Experience, gamma: float, rng: np.random.Generator) -> Self:
        returns = lived.returns(lived.rewards, gamma)
        usual = np.bincount(lived.steps, returns) / np.bincount(lived.steps)
        rows = rng.permutation(len(returns))[:_SAMPLE]
        features, image, actions = lived.features[rows], lived.image[rows], lived.actions[rows]
        cloned = restrict(clone.outputs(features, image)[0], legal := lived.legal[rows])
        density, _ = log_density(cloned, cloned[:, :0].copy(), actions, clone.actions.groups)
        advantages = (returns - usual[lived.steps])[rows]
        visits = gamma ** lived.steps[rows] * len(returns) / len(rows) / np.sum(lived.steps == 0)
        offline = cloned[:, :-1].copy()
        return cls(features, image, actions, offline, density, advantages, visits, legal)

    def terms(self, policy: Policy, gamma: float) -> dict[str, float]:
        """By eq. 19 the mixture's return is at least the offline one plus gain less penalty."""
        rows = restrict(policy.outputs(self.features, self.image)[0], self.legal)
        density, _ = log_density(rows, self.offline, self.actions, policy.actions.groups)
        ratios = np.exp(np.minimum(density - self.log_density, 20))
        largest = float(np.abs(self.advantages).max())
        gains = self.visits * (ratios - 1) * self.advantages
        return {
            "bound_gain": float(gains.sum()),
            "bound_error": float(gains.std() * np.sqrt(len(gains))),
            "bound_penalty": penalty(largest, float(alpha_of(rows).max()), gamma),
        }
