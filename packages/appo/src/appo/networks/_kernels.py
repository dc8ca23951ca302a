"""The dense layers and Adam, outside torch, whose overhead would outweigh the arithmetic."""

import math
from collections.abc import Sequence

import numpy as np

from appo._arrays import Floats
from appo._vectorised import vectorised

# Lambert's continued fraction for tanh, cut at 12 terms, as a ratio of polynomials in x squared.
_TOP = np.array([78, 75075, 18378360, 1571349780, 45831035250, 316234143225], np.float32)
_BOTTOM = np.array(
    [1, 3003, 1351350, 192972780, 9820936125, 151242416325, 316234143225], np.float32
)
_ONE, _FLAT = np.float32(1), np.float32(8)


def forward(layers: Sequence[Floats], inputs: Floats) -> list[Floats]:
    """The inputs (n, k), and then each layer's values (2, n, units)."""
    values = [inputs]
    for index in range(0, len(layers) - 2, 2):
        values.append(add_and_tanh(values[-1] @ layers[index], layers[index + 1]))
    values.append(values[-1] @ layers[-2] + layers[-1])
    return values


def backward(
    layers: Sequence[Floats], gradients: Sequence[Floats], values: list[Floats], slope: Floats
) -> Floats:
    """Add to `gradients`, given `forward`'s values and the gradient by its outputs.

    The result is the gradient by the first layer's sums.
    """
    for layer in reversed(range(len(layers) // 2)):
        weights, below = layers[2 * layer], values[layer]
        np.add(gradients[2 * layer], below.mT @ slope, out=gradients[2 * layer])
        _add_column_sums(slope, gradients[2 * layer + 1])
        if layer:
            slope = _through_tanh(slope @ np.ascontiguousarray(weights.mT), below)
    return slope


@vectorised
def add_and_tanh(values: Floats, bias: Floats) -> Floats:
    """In place, and within 4e-7. The library's tanh is ten times slower."""
    for net in range(2):
        for row in range(values.shape[1]):
            for unit in range(values.shape[2]):
                values[net, row, unit] += bias[net, 0, unit]
    flat = values.reshape(-1)
    for i in range(len(flat)):
        x = min(max(flat[i], -_FLAT), _FLAT)
        top, bottom = _TOP[0], _BOTTOM[0] * x * x + _BOTTOM[1]
        for power in range(1, 6):
            top = top * (x * x) + _TOP[power]
            bottom = bottom * (x * x) + _BOTTOM[power + 1]
        flat[i] = x * top / bottom
    return values


@vectorised
def _through_tanh(slope: Floats, outputs: Floats) -> Floats:
    flat, tanh = slope.reshape(-1), outputs.reshape(-1)
    for i in range(len(flat)):
        flat[i] *= _ONE - tanh[i] * tanh[i]
    return slope


@vectorised
def _add_column_sums(slope: Floats, total: Floats) -> None:
    for net in range(2):
        for row in range(slope.shape[1]):
            for unit in range(slope.shape[2]):
                total[net, 0, unit] += slope[net, row, unit]


@vectorised
def adam(
    values: Floats,
    gradient: Floats,
    mean: Floats,
    square: Floats,
    steps: Floats,
    rate: float,
    constants: tuple[float, float, float, float],
) -> None:
    """One step along the gradient, cut to a largest norm. It is then cleared."""
    beta1, beta2, epsilon, most_norm = constants
    steps += 1
    count, norm = steps.item(), np.float32(0)
    for i in range(len(values)):
        norm += gradient[i] * gradient[i]
    cut = np.float32(1 / max(math.sqrt(norm) / most_norm, 1))
    stride, unbias = np.float32(rate / (1 - beta1**count)), np.float32(1 / (1 - beta2**count))
    for i in range(len(values)):
        slope = cut * gradient[i]
        mean[i] += np.float32(1 - beta1) * (slope - mean[i])
        square[i] += np.float32(1 - beta2) * (slope * slope - square[i])
        values[i] -= stride * mean[i] / (np.sqrt(square[i] * unbias) + np.float32(epsilon))
        gradient[i] = 0


@vectorised
def add_and_floor(values: Floats, bias: Floats, floor: np.float32) -> Floats:
    """In place, for values (n, units). A floor of zero is a rectifier."""
    for row in range(values.shape[0]):
        for unit in range(values.shape[1]):
            values[row, unit] = max(values[row, unit] + bias[unit], floor)
    return values


@vectorised
def through_floor(slope: Floats, outputs: Floats) -> Floats:
    for row in range(slope.shape[0]):
        for unit in range(slope.shape[1]):
            slope[row, unit] *= np.float32(outputs[row, unit] > 0)
    return slope
