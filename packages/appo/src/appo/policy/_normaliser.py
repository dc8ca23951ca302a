"""Standardising a network's inputs."""

import numpy as np

from appo._arrays import Floats

LIMIT = 10.0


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
        inputs: Floats = (features - self.shift) * self.gain
        return np.maximum(np.minimum(inputs, LIMIT, out=inputs), -LIMIT, out=inputs)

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
