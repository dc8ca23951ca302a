"""A plain network of rectifiers, in arrays alone."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from appo._arrays import Arrays, Floats
from appo.networks import _kernels

_ADAM = (0.9, 0.999, 1e-8, 10.0)


class Perceptron:
    """Dense layers of these `sizes`, whose weights and biases are views of one vector."""

    def __init__(self, sizes: Sequence[int], values: Floats) -> None:
        self.sizes, self.values = tuple(sizes), values

    @classmethod
    def drawn(cls, sizes: Sequence[int], rng: np.random.Generator) -> "Perceptron":
        """A new one, whose outputs are near zero."""
        count = sum((below + 1) * above for below, above in pairwise(sizes))
        network = cls(sizes, np.zeros(count, np.float32))
        for weights, _ in (layers := network.layers(network.values)):
            weights[:] = rng.normal(0, len(weights) ** -0.5, weights.shape)
        layers[-1][0][:] *= 0.01
        return network

    def layers(self, vector: Floats) -> list[tuple[Floats, Floats]]:
        """A vector like `values`, as each layer's weights and biases."""
        layers, start = [], 0
        for below, above in pairwise(self.sizes):
            block = vector[start : (start := start + (below + 1) * above)].reshape(-1, above)
            layers.append((block[:-1], block[-1]))
        return layers

    def __call__(self, inputs: Floats) -> Floats:
        return self.trace(inputs)[0]

    def trace(self, inputs: Floats) -> tuple[Floats, Callable[[Floats, Floats], None]]:
        """The outputs, and a function that writes a gradient by their first rows into a vector."""
        layers, values = self.layers(self.values), [inputs]
        for depth, (weights, biases) in enumerate(layers, 1):
            floor = np.float32(0 if depth < len(layers) else -np.inf)
            values.append(_kernels.add_and_floor(values[-1] @ weights, biases, floor))

        def backward(slope: Floats, gradient: Floats) -> None:
            for depth, (by_weights, by_biases) in reversed(list(enumerate(self.layers(gradient)))):
                below = values[depth][: len(slope)]
                np.matmul(below.T, slope, out=by_weights)
                np.matmul(np.ones(len(slope), np.float32), slope, out=by_biases)
                if depth:
                    slope = _kernels.through_floor(slope @ layers[depth][0].T, below)

        return values[-1], backward


class Descent:
    """Adam, for a `Perceptron`."""

    def __init__(self, network: Perceptron) -> None:
        self._values, self.gradient = network.values, np.zeros_like(network.values)
        moments = {name: np.zeros_like(network.values) for name in ("mean", "square")}
        self.state: Arrays = moments | {"steps": np.zeros(())}

    def step(self, rate: float) -> None:
        mean, square, steps = self.state.values()
        _kernels.adam(self._values, self.gradient, mean, square, steps, rate, _ADAM)
        if steps % 64 == 0:
            # A dead unit's moments decay into subnormal numbers, which are very slow.
            mean[np.abs(mean) < 1e-20] = 0
            square[square < 1e-30] = 0
