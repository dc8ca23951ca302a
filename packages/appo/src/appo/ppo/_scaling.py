"""The running scales of returns and of advantages, by which one learning rate suits any reward."""

import numpy as np

from appo._arrays import Arrays, Floats
from appo.networks._network import CRITIC, Network

_FORGETTING = 0.05


class Scaling:
    def __init__(self) -> None:
        self._returns = np.array([0.0, 0.0, 1.0])
        """How many rollouts the critic has seen, and the mean and deviation of their returns."""
        self._advantage_variance = np.zeros(1)

    def values(self, critic: Floats) -> Floats:
        """A critic's outputs, in units of the return."""
        values: Floats = critic * self._returns[2] + self._returns[1]
        return values

    def targets(self, returns: Floats, network: Network) -> Floats:
        """Follow the scale of these returns with no change in any value, and standardise them.

        This is PopArt (van Hasselt et al., 2016).
        """
        seen, mean, std = self._returns
        rate = max(1 / (seen + 1), _FORGETTING)
        gap = returns.mean() - mean
        variance = (1 - rate) * (std**2 + rate * gap**2) + rate * returns.var()
        new_mean, new_std = mean + rate * gap, max(np.sqrt(variance), 1e-4)
        weights, biases = network.last_layer(CRITIC)
        weights[:, 0] *= std / new_std
        biases[:, 0] = biases[:, 0] * (std / new_std) + (mean - new_mean) / new_std
        self._returns = np.array([seen + 1, new_mean, new_std])
        return np.asarray((returns - new_mean) / new_std, np.float32)

    def advantages(self, advantages: Floats) -> Floats:
        """Centre a rollout's advantages, and divide them by the deviation of the recent ones.

        By their own deviation, a rollout with a rare failure would count no more than one with
        nothing but noise, and the policy would drift towards such failures.
        """
        centred = advantages - advantages.mean()
        rate = _FORGETTING if self._advantage_variance.any() else 1
        self._advantage_variance = (1 - rate) * self._advantage_variance + rate * centred.var()
        return np.asarray(centred / (np.sqrt(self._advantage_variance) + 1e-8), np.float32)

    def arrays(self) -> Arrays:
        """By the names that checkpoints have for them."""
        return {"returns": self._returns, "surprise": self._advantage_variance}

    def load(self, arrays: Arrays) -> None:
        self._returns, self._advantage_variance = arrays["returns"], arrays["surprise"]
