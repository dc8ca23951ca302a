"""Adam with a limit on the gradient's norm."""

import numpy as np
import torch
from torch import nn

from appo._arrays import Array
from appo.policy import _dense

BETA1, BETA2, EPSILON, MOST_NORM = 0.9, 0.999, 1e-5, 0.5


class Optimiser:
    """Adam, on one flat vector that the module's parameters become views of.

    `torch.optim.Adam` takes longer to go through a small network's tensors than the step itself
    does, and seconds to import the compiler.
    """

    def __init__(self, module: nn.Module) -> None:
        parameters = list(module.parameters())
        self._values = nn.utils.parameters_to_vector(parameters).detach().numpy()
        self._gradient = np.zeros_like(self._values)
        start = 0
        for parameter in parameters:
            own = slice(start, start := start + parameter.numel())
            parameter.data = torch.from_numpy(self._values[own]).view_as(parameter)
            parameter.grad = torch.from_numpy(self._gradient[own]).view_as(parameter)
        self._state = {
            "mean": np.zeros_like(self._values),
            "square": np.zeros_like(self._values),
            "steps": np.zeros(()),
        }

    def step(self, rate: float) -> None:
        """Follow the gradient that has been accumulated, and clear it."""
        mean, square, steps = self._state.values()
        constants = (BETA1, BETA2, EPSILON, MOST_NORM)
        _dense.adam(self._values, self._gradient, mean, square, steps, float(rate), constants)

    def arrays(self) -> dict[str, Array]:
        return {name: array.copy() for name, array in self._state.items()}

    def load(self, arrays: dict[str, Array]) -> None:
        for name, array in self._state.items():
            array[...] = arrays[name].reshape(array.shape)
