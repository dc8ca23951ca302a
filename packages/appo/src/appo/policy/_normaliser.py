"""Standardising a network's inputs."""

import numpy as np

import twtl
from appo._arrays import Floats

LIMIT = 10.0


@twtl.kernel
def _standardised(features: Floats, shift: Floats, gain: Floats) -> Floats:
    assert features.shape[1] == len(shift)
    inputs = np.empty(features.shape, np.float32)
    for row in range(len(features)):
        for i in range(len(shift)):
            inputs[row, i] = min(max((features[row, i] - shift[i]) * gain[i], -LIMIT), LIMIT)
    return inputs


class Normaliser:
    """Running moments of the observation's numbers. The task's progress has a fixed scale."""

    def __init__(self, observed: int, width: int) -> None:
        self._observed = observed
        self.moments: Floats = np.zeros((3, observed))
        """The count, the mean and the variance of each number."""
        self.shift = np.full(width, 0.5, np.float32)
        self.gain = np.full(width, 2.0, np.float32)
        self.load(self.moments)

    def __call__(self, features: Floats) -> Floats:
        """Standardised features, of the same shape (n, width)."""
        return _standardised(features, self.shift, self.gain)

    def observe(self, features: Floats) -> None:
        """Take in a batch of shape (n, width)."""
        batch = features[:, : self._observed].astype(float)
        count, mean, variance = self.moments
        share = len(batch) / (count + len(batch))
        gap = batch.mean(axis=0) - mean
        variance = (1 - share) * (variance + share * gap**2) + share * batch.var(axis=0)
        self.load(np.array([count + len(batch), mean + share * gap, variance]))

    def load(self, moments: Floats) -> None:
        self.moments = moments
        _, mean, variance = moments
        self.shift[: self._observed] = mean
        # A number that has never varied has no scale yet.
        self.gain[: self._observed] = 1 / np.sqrt(np.where(variance > 1e-16, variance, 1))
