"""The fast network: dense layers in NumPy, and torch only where there is an image to encode."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from appo._arrays import Array, Arrays, Floats
from appo.networks import _kernels
from appo.networks._adam import Adam

if TYPE_CHECKING:
    from appo.networks._torch import Encoder, Graph

_LAYERS = ("w1", "b1", "w2", "b2", "w3", "b3")


class DenseNetwork:
    """Two separate tanh networks of the same shape, stored in pairs.

    It is a `Network`. One batched product serves both sides, and only an image encoder is shared.
    Every parameter is a view of one vector on the CPU, and the encoder runs on `device`.
    """

    def __init__(
        self,
        inputs: int,
        image_shape: tuple[int, ...],
        hidden: int,
        outputs: int,
        seed: int | None,
        device: str = "cpu",
    ) -> None:
        self._sizes = (inputs, image_shape, hidden, outputs)
        self._encoder: Encoder | None = None
        if image_shape[0]:
            from appo.networks import _torch

            self._encoder = _torch.Encoder(image_shape, device)
            inputs += _torch.IMAGE_FEATURES
        sides = ((inputs, hidden), (hidden, hidden), (hidden, outputs))
        dense = [shape for a, b in sides for shape in ((2, a, b), (2, 1, b))]
        shapes: dict[str, tuple[int, ...]] = dict(zip(_LAYERS, dense, strict=True))
        shapes |= self._encoder.shapes if self._encoder else {}
        self._values, self.weights = _vector(shapes)
        self._gradient, self.gradients = _vector(shapes)
        self._layers = [self.weights[name] for name in _LAYERS]
        if self._encoder:
            self._encoder.adopt(self.weights, self.gradients)
        if seed is not None:
            from appo.networks._torch import initialise

            initialise(self.weights, seed)

    def outputs(self, inputs: Floats, image: Array) -> Floats:
        if self._encoder:
            inputs = np.concatenate([inputs, self._encoder.codes(image)], axis=1)
        return _kernels.forward(self._layers, inputs, _kernels.add_and_tanh)[-1]

    def trace(self, inputs: Floats, image: Array) -> tuple[Floats, Callable[[Floats], None]]:
        layers, known, to_encoder = self._layers, inputs.shape[1], None
        if self._encoder:
            codes, to_encoder = self._encoder.trace(image)
            inputs = np.concatenate([inputs, codes], axis=1)
        values = _kernels.forward(layers, inputs, _kernels.add_and_tanh)

        def backward(slope: Floats) -> None:
            gradients = [self.gradients[name] for name in _LAYERS]
            slope = _kernels.backward(layers, gradients, values, slope)
            if to_encoder:
                to_encoder((slope @ layers[0][:, known:].mT).sum(axis=0))

        return values[-1], backward

    def graph(self) -> "Graph":
        from appo.networks._torch import Graph

        return Graph(self._layers, self._encoder)

    def arrays(self) -> Arrays:
        return {name: array.copy() for name, array in self.weights.items()}

    def load(self, arrays: Arrays) -> None:
        for name, array in self.weights.items():
            if arrays[name].shape != array.shape:
                raise ValueError(f"{name} has the shape {arrays[name].shape}, not {array.shape}")
            array[...] = arrays[name]

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy needs views of its own. It may be for another process, which has no GPU."""
        return type(self), (*self._sizes, None), self.weights

    __setstate__ = load

    def optimiser(self) -> Adam:
        return Adam(self._values, self._gradient)

    def last_layer(self, side: int) -> tuple[Floats, Floats]:
        return self.weights["w3"][side], self.weights["b3"][side]

    def absorb(self, shift: Floats, stretch: Floats) -> None:
        weights = self.weights["w1"][:, : len(stretch)]
        self.weights["b1"] += shift[None] @ weights
        weights *= stretch[:, None]

    def blind_gate(self) -> None:
        self.gradients["w3"][0, :, -1] = 0


def _vector(shapes: dict[str, tuple[int, ...]]) -> tuple[Floats, Arrays]:
    """Zeros, and a view of each shape into them."""
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
    vector = np.zeros(ends[-1], np.float32)
    parts = zip(shapes.items(), np.split(vector, ends[:-1]), strict=True)
    return vector, {name: part.reshape(shape) for (name, shape), part in parts}
