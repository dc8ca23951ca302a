"""Any torch module, as arrays: for a checkpoint, and for Adam."""

import numpy as np
import torch
from torch import nn

from appo._arrays import Arrays
from appo.networks._adam import Adam


class SavedModule(nn.Module):
    def arrays(self) -> Arrays:
        return {name: value.numpy().copy() for name, value in self.state_dict().items()}

    def load(self, arrays: Arrays) -> None:
        self.load_state_dict({name: torch.tensor(arrays[name]) for name in self.state_dict()})


def adam_for(module: nn.Module) -> Adam:
    """Adam, on a vector that the parameters become views of. Only the latest moves them."""
    parameters = list(module.parameters())
    values = nn.utils.parameters_to_vector(parameters).detach().numpy()
    gradient, start = np.zeros_like(values), 0
    for parameter in parameters:
        own = slice(start, start := start + parameter.numel())
        parameter.data = torch.from_numpy(values[own]).view_as(parameter)
        parameter.grad = torch.from_numpy(gradient[own]).view_as(parameter)
    return Adam(values, gradient)
