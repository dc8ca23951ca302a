"""Adam, with a limit on the gradient's norm."""

import numpy as np

from appo._arrays import Arrays, Floats
from appo.networks import _kernels

BETA1, BETA2, EPSILON, MOST_NORM = 0.9, 0.999, 1e-5, 0.5


class Adam:
    """Adam, in place on one flat vector and its gradient.

    `torch.optim.Adam` takes longer to go through a small network's tensors than the step itself
    does, and seconds to import the compiler.
    """

    def __init__(self, values: Floats, gradient: Floats) -> None:
        self._values, self._gradient = values, gradient
        self._state = {
            "mean": np.zeros_like(self._values),
            "square": np.zeros_like(self._values),
            "steps": np.zeros(()),
        }

    def step(self, rate: float) -> None:
        mean, square, steps = self._state.values()
        constants = (BETA1, BETA2, EPSILON, MOST_NORM)
        _kernels.adam(self._values, self._gradient, mean, square, steps, float(rate), constants)

    def arrays(self) -> Arrays:
        return {name: array.copy() for name, array in self._state.items()}

    def load(self, arrays: Arrays) -> None:
        for name, array in self._state.items():
            array[...] = arrays[name].reshape(array.shape)
