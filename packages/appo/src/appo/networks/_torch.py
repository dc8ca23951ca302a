"""What the dense network needs torch for: its first weights, an image encoder, and a graph."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import cast

import torch
from torch import Tensor, nn

from appo._arrays import Array, Arrays, Floats
from appo.networks import _kernels

IMAGE_FEATURES = 128
_GAIN = math.sqrt(2)
# A critic that starts at zero makes no advantages out of noise before the first reward.
_GAINS = {"w1": (_GAIN, _GAIN), "w2": (_GAIN, _GAIN), "w3": (0.01, 0.0)}


def initialise(weights: Arrays, seed: int) -> None:
    """Make the weights orthogonal. The biases and the gate stay at zero."""
    generator = torch.Generator().manual_seed(seed)
    drawn = [(array, _GAIN) for name, array in weights.items() if name.endswith(".weight")]
    drawn += [pair for name in _GAINS for pair in zip(weights[name], _GAINS[name], strict=True)]
    for array, gain in drawn:
        nn.init.orthogonal_(torch.from_numpy(array), 1, generator).mul_(gain)
    weights["w3"][0, :, -1] = 0


class Encoder(nn.Module):
    """Strided convolutions until the image is at most 8 by 8."""

    def __init__(self, shape: tuple[int, ...], device: str) -> None:
        super().__init__()
        channels, height, width = shape
        layers: list[nn.Module] = []
        while max(height, width) > 8:
            wider = 32 if layers else 16
            stride = 4 if max(height, width) > 64 else 2
            layers += [nn.Conv2d(channels, wider, stride + 1, stride, stride // 2), nn.ReLU()]
            channels, height, width = wider, -(-height // stride), -(-width // stride)
        layers += [nn.Flatten(), nn.Linear(channels * height * width, IMAGE_FEATURES), nn.ReLU()]
        self.encoder, self.device = nn.Sequential(*layers), device
        self.shapes = {name: tuple(p.shape) for name, p in self.named_parameters()}

    def adopt(self, weights: Arrays, gradients: Arrays) -> None:
        """From now on the parameters and their gradients lie in these arrays."""
        for name, parameter in self.named_parameters():
            parameter.data = torch.from_numpy(weights[name])
            parameter.grad = torch.from_numpy(gradients[name])

    def forward(self, image: Tensor) -> Tensor:
        if self.device == "cpu":
            return cast(Tensor, self.encoder(image / 255))
        weights = {name: p.to(self.device) for name, p in self.encoder.named_parameters()}
        codes = torch.func.functional_call(self.encoder, weights, image.to(self.device) / 255)
        return cast(Tensor, codes).cpu()

    def codes(self, image: Array) -> Floats:
        """Features (n, IMAGE_FEATURES) of bytes (n, c, h, w)."""
        with torch.no_grad():
            return self.trace(image)[0]

    def trace(self, image: Array) -> tuple[Floats, Callable[[Floats], None]]:
        """The same, with a function that takes a gradient by them back to the parameters."""
        codes = self(torch.from_numpy(image))
        return codes.detach().numpy(), lambda slope: codes.backward(torch.from_numpy(slope))


class Graph(nn.Module):
    """A copy of a dense network, on tensors."""

    def __init__(self, layers: Sequence[Floats], encoder: Encoder | None) -> None:
        super().__init__()
        self.layers = nn.ParameterList(torch.tensor(layer) for layer in layers)
        self.encoder = copy.deepcopy(encoder)

    def forward(self, inputs: Tensor, image: Tensor | None = None) -> Tensor:
        if self.encoder is not None:
            inputs = torch.cat([inputs, self.encoder(image)], dim=1)
        layers: list[Tensor] = list(self.layers)
        return _kernels.forward(layers, inputs, lambda a, b: torch.tanh(a + b))[-1]
