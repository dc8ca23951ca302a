"""The fast network for the CPU: dense layers in NumPy, and torch only to encode an image."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from appo._arrays import Array, Arrays, Floats
from appo.networks import _kernels
from appo.networks._adam import Adam
from appo.networks._architecture import Architecture, PairedLayers

if TYPE_CHECKING:
    from appo.networks._bodies import ArrayEncoder


class DenseNetwork(PairedLayers):
    """Two separate tanh networks of the same shape, which one batched product serves.

    It is a `Network`. Only an image encoder is shared. Every parameter is a view of one vector.
    """

    device = "cpu"

    def __init__(self, architecture: Architecture, seed: int | None) -> None:
        self.architecture, inputs = architecture, architecture.inputs
        self._encoder: ArrayEncoder | None = None
        if architecture.image_shape[0]:
            from appo.networks import _bodies

            self._encoder = _bodies.ArrayEncoder(architecture.image_shape)
            inputs += _bodies.IMAGE_FEATURES
        dense = architecture.layers(inputs)
        shapes = dense | (self._encoder.shapes if self._encoder else {})
        self._values, self.weights = _vector(shapes)
        self._gradient, self.gradients = _vector(shapes)
        self._layers = [self.weights[name] for name in dense]
        self._slopes = [self.gradients[name] for name in dense]
        if self._encoder:
            self._encoder.adopt(self.weights, self.gradients)
        if seed is not None:
            from appo.networks._torch import Graph

            self.load(Graph.drawn(architecture, seed).arrays())

    def outputs(self, inputs: Floats, image: Array) -> Floats:
        if self._encoder:
            inputs = np.concatenate([inputs, self._encoder.codes(image)], axis=1)
        return _kernels.forward(self._layers, inputs)[-1]

    def trace(self, inputs: Floats, image: Array) -> tuple[Floats, Callable[[Floats], None]]:
        layers, known, to_encoder = self._layers, inputs.shape[1], None
        if self._encoder:
            codes, to_encoder = self._encoder.trace(image)
            inputs = np.concatenate([inputs, codes], axis=1)
        values = _kernels.forward(layers, inputs)

        def backward(slope: Floats) -> None:
            slope = _kernels.backward(layers, self._slopes, values, slope)
            if to_encoder:
                to_encoder((slope @ layers[0][:, known:].mT).sum(axis=0))

        return values[-1], backward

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
