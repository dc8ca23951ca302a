"""The actor and the critic."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from appo._arrays import Array, Floats
from appo.policy import _dense

IMAGE_FEATURES = 128


class ActorCritic(nn.Module):
    """Two separate tanh networks of the same shape, stored in pairs.

    One batched product then serves both, which halves torch's overhead. The critic's value is the
    first number of its row. Only an image encoder is shared.
    """

    def __init__(
        self, inputs: int, image_shape: tuple[int, ...], hidden: int, outputs: int, seed: int
    ) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)
        self.encoder = _encoder(image_shape, generator) if image_shape[0] else None
        first = inputs + (IMAGE_FEATURES if image_shape[0] else 0)
        gain = math.sqrt(2)
        self.w1, self.b1 = _pair(first, hidden, (gain, gain), generator)
        self.w2, self.b2 = _pair(hidden, hidden, (gain, gain), generator)
        # A critic that starts at zero makes no advantages out of noise before the first reward.
        self.w3, self.b3 = _pair(hidden, outputs, (0.01, 0.0), generator)
        with torch.no_grad():
            self.w3[0, :, -1] = 0
        self._views: tuple[int, list[Floats]] = (0, [])

    def forward(self, inputs: Tensor, image: Tensor | None = None) -> Tensor:
        """Rows of shape (2, n, outputs), from normalised inputs (n, k) and bytes (n, c, h, w)."""
        if self.encoder is not None:
            assert image is not None
            inputs = torch.cat([inputs, self.encoder(image / 255)], dim=1)
        hidden = torch.baddbmm(self.b1, inputs.expand(2, -1, -1), self.w1).tanh_()
        hidden = torch.baddbmm(self.b2, hidden, self.w2).tanh_()
        return torch.baddbmm(self.b3, hidden, self.w3)

    def outputs(self, inputs: Floats, image: Array) -> Floats:
        """`forward` on arrays, where no gradient is wanted."""
        if layers := self._dense_layers():
            return _dense.forward(layers, inputs)[-1]
        with torch.inference_mode():
            return self._on_device(inputs, image).numpy()

    def trace(self, inputs: Floats, image: Array) -> tuple[Floats, Callable[[Floats], None]]:
        """The same, with a function that takes a gradient by them back to the parameters.

        The parameters must have an `Optimiser`.
        """
        if layers := self._dense_layers():
            values = _dense.forward(layers, inputs)
            gradients = [p.grad.numpy() for p in self.parameters() if p.grad is not None]
            return values[-1], partial(_dense.backward, layers, gradients, values)
        rows = self._on_device(inputs, image)
        return rows.detach().numpy(), lambda slope: torch.autograd.backward(
            rows, torch.tensor(slope)
        )

    def _on_device(self, inputs: Floats, image: Array) -> Tensor:
        arrays = (torch.from_numpy(array).to(self.w1.device) for array in (inputs, image))
        return self.forward(*arrays).cpu()

    def _dense_layers(self) -> list[Floats]:
        """The parameters as arrays that share their memory, or none if this takes torch."""
        # An optimiser or a change of device moves the parameters.
        if (address := self.w1.data_ptr()) != self._views[0]:
            dense = self.encoder is None and self.w1.is_cpu
            self._views = (address, [p.detach().numpy() for p in self.parameters() if dense])
        return self._views[1]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_views": (0, [])}

    def blind_gate(self) -> None:
        """Drop the gradient by which the gate would come to depend on the state."""
        assert self.w3.grad is not None
        self.w3.grad[0, :, -1] = 0


def _pair(
    inputs: int, outputs: int, gains: tuple[float, float], generator: torch.Generator
) -> tuple[nn.Parameter, nn.Parameter]:
    weights = [nn.init.orthogonal_(torch.empty(inputs, outputs), 1, generator) * g for g in gains]
    return nn.Parameter(torch.stack(weights)), nn.Parameter(torch.zeros(2, 1, outputs))


def _encoder(shape: tuple[int, ...], generator: torch.Generator) -> nn.Sequential:
    """Strided convolutions until the image is at most 8 by 8."""
    channels, height, width = shape
    layers: list[nn.Module] = []
    while max(height, width) > 8:
        wider = 32 if layers else 16
        stride = 4 if max(height, width) > 64 else 2
        layers += [nn.Conv2d(channels, wider, stride + 1, stride, stride // 2), nn.ReLU()]
        channels, height, width = wider, -(-height // stride), -(-width // stride)
    layers += [nn.Flatten(), nn.Linear(channels * height * width, IMAGE_FEATURES), nn.ReLU()]
    for layer in layers:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            assert layer.bias is not None
            nn.init.orthogonal_(layer.weight, 1, generator).data.mul_(math.sqrt(2))
            nn.init.zeros_(layer.bias)
    return nn.Sequential(*layers)
