"""For any torch module: Adam with a limit on the gradient's norm, and its weights as arrays."""

import numpy as np
import torch
from torch import nn

from appo._arrays import Arrays
from appo.networks import _kernels

BETA1, BETA2, EPSILON, MOST_NORM = 0.9, 0.999, 1e-5, 0.5


class SavedModule(nn.Module):
    def arrays(self) -> Arrays:
        return {name: value.numpy().copy() for name, value in self.state_dict().items()}

    def load(self, arrays: Arrays) -> None:
        self.load_state_dict({name: torch.tensor(arrays[name]) for name in self.state_dict()})


class Adam:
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
        mean, square, steps = self._state.values()
        constants = (BETA1, BETA2, EPSILON, MOST_NORM)
        _kernels.adam(self._values, self._gradient, mean, square, steps, float(rate), constants)

    def arrays(self) -> Arrays:
        return {name: array.copy() for name, array in self._state.items()}

    def load(self, arrays: Arrays) -> None:
        for name, array in self._state.items():
            array[...] = arrays[name].reshape(array.shape)
