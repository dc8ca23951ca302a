"""The plain torch network, for any device and for a task's own module."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn

from appo._arrays import Array, Arrays, Floats
from appo.networks._adam import Adam
from appo.networks._architecture import Architecture, PairedLayers
from appo.networks._bodies import IMAGE_FEATURES, OwnBody, image_encoder, pixels
from appo.networks._modules import SavedModule, TensorAdam, flattened

_GAIN = math.sqrt(2)
# A critic that starts at zero makes no advantages out of noise before the first reward.
_LAST_GAINS = (0.01, 0.0)


class Graph(SavedModule):
    """Rows (2, n, width) from inputs (n, k) and bytes (n, c, h, w)."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.encoder: nn.Module | None = None
        self.own: OwnBody | None = None
        inputs = architecture.inputs
        if architecture.module is not None:
            self.own = OwnBody(architecture)
            inputs = self.own.width
        elif architecture.image_shape[0]:
            self.encoder = image_encoder(architecture.image_shape)
            inputs += IMAGE_FEATURES
        shapes = architecture.layers(inputs)
        self._layers = list(pairwise(shapes))[::2]
        for name, shape in shapes.items():
            self.register_parameter(name, nn.Parameter(torch.zeros(shape)))

    @classmethod
    def drawn(cls, architecture: Architecture, seed: int | None) -> Self:
        """A new one on the CPU, so that a seed gives the same start on every device."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed or 0)
            graph = cls(architecture)
        if seed is not None:
            graph._initialise(seed)
        # PPO's ratio needs the same rows in collecting and in updating, so there is no dropout.
        return graph.eval()

    @classmethod
    def holding(cls, architecture: Architecture, arrays: Arrays) -> Self:
        (graph := cls.drawn(architecture, None)).load(arrays)
        return graph

    def forward(self, inputs: Tensor, image: Tensor | None = None) -> Tensor:
        if self.own is not None:
            inputs = self.own(inputs, image)
        elif self.encoder is not None and image is not None:
            inputs = torch.cat([inputs, self.encoder(pixels(image))], dim=1)
        values = inputs.expand(2, -1, -1)
        for depth, names in enumerate(self._layers):
            weights, biases = (getattr(self, name) for name in names)
            values = torch.baddbmm(biases, values.tanh_() if depth else values, weights)
        return values

    def _initialise(self, seed: int) -> None:
        """Make appo's own weights orthogonal. Its biases and the gate start at zero."""
        generator = torch.Generator().manual_seed(seed)
        *hidden, last = (getattr(self, name).detach() for name, _ in self._layers)
        encoder = [] if self.encoder is None else list(self.encoder.state_dict().values())
        drawn = [(x, _GAIN) for x in (*encoder[::2], *(side for w in hidden for side in w))]
        for weights, gain in (*drawn, *zip(last, _LAST_GAINS, strict=True)):
            nn.init.orthogonal_(weights, 1, generator).mul_(gain)
        for zeros in (*encoder[1::2], last[0, :, -1]):
            zeros.zero_()


class TorchNetwork(PairedLayers):
    """A `Network` whose weights, gradient and optimiser lie on `device`.

    Without a task's own module it computes and saves just what `DenseNetwork` does.
    """

    def __init__(self, architecture: Architecture, seed: int | None, device: str) -> None:
        self.architecture, self.device = architecture, device
        self.module = graph = Graph.drawn(architecture, seed).to(device)
        self._values, self._gradient = flattened(graph)
        self.weights = dict(graph.state_dict())
        self.gradients = {name: parameter.grad for name, parameter in graph.named_parameters()}

    def _given(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def outputs(self, inputs: Floats, image: Array) -> Floats:
        with torch.no_grad():
            return self.trace(inputs, image)[0]

    def trace(self, inputs: Floats, image: Array) -> tuple[Floats, Callable[[Floats], None]]:
        rows = self.module(self._given(inputs), self._given(image))
        return rows.detach().cpu().numpy(), lambda slope: rows.backward(self._given(slope))

    def graph(self) -> Graph:
        return Graph.holding(self.architecture, self.arrays())

    def arrays(self) -> Arrays:
        return {name: tensor.cpu().numpy().copy() for name, tensor in self.weights.items()}

    def load(self, arrays: Arrays) -> None:
        if others := {name for name in arrays if name.startswith("own.")} - self.weights.keys():
            raise ValueError(f"the network has no place for {min(others)}")
        super().load(arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy may be for another process, which has no GPU."""
        return type(self), (self.architecture, None, "cpu"), self.arrays()

    __setstate__ = load

    def optimiser(self) -> Adam | TensorAdam:
        if self.device == "cpu":
            return Adam(self._values.numpy(), self._gradient.numpy())
        return TensorAdam(self._values, self._gradient)

    def absorb(self, shift: Floats, stretch: Floats) -> None:
        if self.module.own is None:
            super().absorb(shift, stretch)
        else:
            self.module.own.absorb(self._given(shift), self._given(stretch))
