"""The fast network for the CPU: dense layers in NumPy, which act without torch."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from appo._arrays import Array, Arrays, Floats
from appo.networks import _kernels
from appo.networks._adam import Adam
from appo.networks._architecture import Architecture, PairedLayers, forward


class DenseNetwork(PairedLayers):
    """Two separate tanh networks of the same shape, which one batched product serves.

    It is a `Network`. Every parameter is a view of one vector.
    """

    device = "cpu"

    def __init__(self, architecture: Architecture, seed: int | None) -> None:
        self.architecture, shapes = architecture, architecture.layers(architecture.inputs)
        self._values, self.weights = _vector(shapes)
        self._gradient, self.gradients = _vector(shapes)
        self._layers, self._slopes = list(self.weights.values()), list(self.gradients.values())
        if seed is not None:
            from appo.networks._torch import Graph

            self.load(Graph.drawn(architecture, seed).arrays())

    def outputs(self, inputs: Floats, image: Array) -> Floats:
        return forward(self._layers, inputs, _kernels.add_and_tanh)[-1]

    def trace(self, inputs: Floats, image: Array) -> tuple[Floats, Callable[[Floats], None]]:
        values = forward(self._layers, inputs, _kernels.add_and_tanh)
        return values[-1], lambda slope: _kernels.backward(
            self._layers, self._slopes, values, slope
        )

    def graph(self) -> Any:
        from appo.networks._torch import Graph

        return Graph.holding(self.architecture, self.weights)

    def arrays(self) -> Arrays:
        return {name: array.copy() for name, array in self.weights.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy needs views of its own."""
        return type(self), (self.architecture, None), self.weights

    __setstate__ = PairedLayers.load

    def optimiser(self) -> Adam:
        return Adam(self._values, self._gradient)


def _vector(shapes: dict[str, tuple[int, ...]]) -> tuple[Floats, Arrays]:
    """Zeros, and a view of each shape into them."""
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
    vector = np.zeros(ends[-1], np.float32)
    parts = zip(shapes.items(), np.split(vector, ends[:-1]), strict=True)
    return vector, {name: part.reshape(shape) for (name, shape), part in parts}
