"""Any torch module, as arrays for a checkpoint, and as one vector for Adam."""

import numpy as np
import torch
from torch import Tensor, nn

from appo._arrays import Arrays
from appo.networks._adam import BETA1, BETA2, EPSILON, MOST_NORM, Adam


class SavedModule(nn.Module):
    def arrays(self) -> Arrays:
        return {name: value.numpy().copy() for name, value in self.state_dict().items()}

    def load(self, arrays: Arrays) -> None:
        self.load_state_dict({name: torch.tensor(arrays[name]) for name in self.state_dict()})


def flattened(module: nn.Module) -> tuple[Tensor, Tensor]:
    """Two vectors, of which the parameters that learn and their gradients become views."""
    parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
    values = torch.cat([parameter.detach().flatten() for parameter in parameters])
    gradient, start = torch.zeros_like(values), 0
    for parameter in parameters:
        own = slice(start, start := start + parameter.numel())
        parameter.data = values[own].view_as(parameter)
        parameter.grad = gradient[own].view_as(parameter)
    return values, gradient


def adam_for(module: nn.Module) -> Adam:
    """Adam for a module on the CPU. Only the latest moves its parameters."""
    values, gradient = flattened(module)
    return Adam(values.numpy(), gradient.numpy())


class TensorAdam:
    """`Adam`, with the same saved state, on any device. A step never waits for that device."""

    def __init__(self, values: Tensor, gradient: Tensor) -> None:
        self._values, self._gradient, self._steps = values, gradient, 0.0
        self._moments = {name: torch.zeros_like(values) for name in ("mean", "square")}

    def step(self, rate: float) -> None:
        gradient, (mean, square) = self._gradient, self._moments.values()
        self._steps += 1
        gradient /= (torch.linalg.vector_norm(gradient) / MOST_NORM).clamp_(min=1)
        mean.lerp_(gradient, 1 - BETA1)
        square.lerp_(gradient.square(), 1 - BETA2)
        spread = (square / (1 - BETA2**self._steps)).sqrt_().add_(EPSILON)
        self._values.addcdiv_(mean, spread, value=-rate / (1 - BETA1**self._steps))
        gradient.zero_()

    def arrays(self) -> Arrays:
        moments = {name: tensor.cpu().numpy().copy() for name, tensor in self._moments.items()}
        return moments | {"steps": np.array(self._steps)}

    def load(self, arrays: Arrays) -> None:
        self._steps = float(arrays["steps"].item())
        for name, tensor in self._moments.items():
            tensor.copy_(torch.from_numpy(arrays[name]))
