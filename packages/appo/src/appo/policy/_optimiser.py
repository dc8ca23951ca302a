"""Adam with a limit on the gradient's norm."""

import torch
from torch import nn
from torch.optim.adam import adam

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
        self._values = nn.utils.parameters_to_vector(parameters).detach()
        self._gradient = torch.zeros_like(self._values)
        sizes = [parameter.numel() for parameter in parameters]
        views = zip(parameters, self._values.split(sizes), self._gradient.split(sizes), strict=True)
        for parameter, values, gradient in views:
            parameter.data, parameter.grad = values.view_as(parameter), gradient.view_as(parameter)
        self._state = {
            "mean": torch.zeros_like(self._values),
            "square": torch.zeros_like(self._values),
            "steps": self._values.new_zeros(()),
        }

    def step(self, rate: float) -> None:
        """Follow the gradient that has been accumulated, and clear it."""
        state = self._state
        if self._values.is_cpu:
            tensors = (self._values, self._gradient, *state.values())
            values, gradient, mean, square, steps = (tensor.numpy() for tensor in tensors)
            constants = (BETA1, BETA2, EPSILON, MOST_NORM)
            return _dense.adam(values, gradient, mean, square, steps, float(rate), constants)
        adam(
            [self._values],
            [self._gradient],
            [state["mean"]],
            [state["square"]],
            [],
            [state["steps"]],
            fused=True,
            grad_scale=self._gradient.norm().div_(MOST_NORM).clamp_(min=1),
            amsgrad=False,
            beta1=BETA1,
            beta2=BETA2,
            lr=rate,
            weight_decay=0,
            eps=EPSILON,
            maximize=False,
        )
        self._gradient.zero_()

    def arrays(self) -> dict[str, Array]:
        return {name: tensor.cpu().numpy().copy() for name, tensor in self._state.items()}

    def load(self, arrays: dict[str, Array]) -> None:
        for name, tensor in self._state.items():
            tensor.copy_(torch.tensor(arrays[name]).view_as(tensor))
