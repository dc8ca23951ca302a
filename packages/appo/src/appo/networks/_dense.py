"""The fast network: dense layers outside torch, and an image encoder in it."""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from appo._arrays import Array, Floats
from appo.networks import _kernels
from appo.networks._adam import Adam, SavedModule

IMAGE_FEATURES = 128


class DenseNetwork(SavedModule):
    """Two separate tanh networks of the same shape, stored in pairs.

    It is a `Network`. One batched product serves both sides, and only an image encoder is shared.
    Every parameter lives on the CPU, and the encoder runs on `device`.
    """

    def __init__(
        self,
        inputs: int,
        image_shape: tuple[int, ...],
        hidden: int,
        outputs: int,
        seed: int,
        device: str = "cpu",
    ) -> None:
        super().__init__()
        self.device = device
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

    def outputs(self, inputs: Floats, image: Array) -> Floats:
        if self.encoder is None:
            return _kernels.forward(self._layers(), inputs, _kernels.add_and_tanh)[-1]
        with torch.no_grad():
            return self.trace(inputs, image)[0]

    def trace(self, inputs: Floats, image: Array) -> tuple[Floats, Callable[[Floats], None]]:
        layers, codes = self._layers(), None
        if self.encoder is not None:
            codes = self._encode(torch.from_numpy(image))
            inputs = np.concatenate([inputs, codes.detach().numpy()], axis=1)
        values = _kernels.forward(layers, inputs, _kernels.add_and_tanh)

        def backward(slope: Floats) -> None:
            gradients = [p.grad.numpy() for p in self._pairs() if p.grad is not None]
            slope = _kernels.backward(layers, gradients, values, slope)
            if codes is not None:
                by_codes = (slope @ layers[0][:, -IMAGE_FEATURES:].mT).sum(axis=0)
                torch.autograd.backward(codes, torch.from_numpy(by_codes))

        return values[-1], backward

    def forward(self, inputs: Tensor, image: Tensor | None = None) -> Tensor:
        if self.encoder is not None:
            assert image is not None
            inputs = torch.cat([inputs, self._encode(image)], dim=1)
        return _kernels.forward(self._pairs(), inputs, lambda a, b: torch.tanh(a + b))[-1]

    def _encode(self, image: Tensor) -> Tensor:
        assert self.encoder is not None
        if self.device == "cpu":
            return cast(Tensor, self.encoder(image / 255))
        weights = {name: p.to(self.device) for name, p in self.encoder.named_parameters()}
        codes = torch.func.functional_call(self.encoder, weights, image.to(self.device) / 255)
        return cast(Tensor, codes).cpu()

    def _pairs(self) -> list[Tensor]:
        return [self.w1, self.b1, self.w2, self.b2, self.w3, self.b3]

    def _layers(self) -> list[Floats]:
        """The dense layers' parameters, as arrays that share their memory."""
        # An optimiser moves the parameters.
        if (address := self.w1.data_ptr()) != self._views[0]:
            self._views = (address, [p.detach().numpy() for p in self._pairs()])
        return self._views[1]

    def __getstate__(self) -> dict[str, Any]:
        """A copy may be for another process, which has no GPU."""
        return vars(self) | {"_views": (0, []), "device": "cpu"}

    def optimiser(self) -> Adam:
        return Adam(self)

    def last_layer(self, side: int) -> tuple[Tensor, Tensor]:
        return self.w3.data[side], self.b3.data[side]

    def absorb(self, shift: Floats, stretch: Floats) -> None:
        weights = self.w1.data[:, : len(stretch)]
        self.b1.data += weights.new_tensor(shift[None]) @ weights
        weights *= weights.new_tensor(stretch[:, None])

    def blind_gate(self) -> None:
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
