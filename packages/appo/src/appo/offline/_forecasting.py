"""Training the LSTM predictor on demonstrations."""

import math

import numpy as np
import torch
from torch import Tensor

from appo._arrays import Ints
from appo.offline._cloning import split
from appo.offline._demonstrations import Experience
from appo.policy._optimiser import Optimiser
from appo.reward._lstm import KNOTS, LstmPredictor

_UPDATES, _CHECKS, _RATE = 300, 10, 1e-2
_CONTEXT, _STRETCHES, _STARTS = 32, 32, 4
"""A minibatch is `_STRETCHES` runs of `_CONTEXT` steps, each decoded from `_STARTS` of them."""


def fit_predictor(
    predictor: LstmPredictor, experience: Experience, rng: np.random.Generator
) -> dict[str, float]:
    """Fit the predictor, and give its held-out error beside that of holding the last value.

    Both are root mean square errors over the knots, in units of each signal's deviation.
    """
    network, episode = predictor.network, experience.episode
    features = torch.from_numpy(experience.features)
    columns = [experience.signals[name] for name in predictor.names]
    signals = torch.from_numpy(np.stack(columns, axis=1).astype(np.float32))
    network.shift.copy_(features.mean(0))
    network.gain.copy_(1 / _deviation(features))
    network.spread.copy_(_deviation(signals))
    first = np.searchsorted(episode, episode, "left")
    last = np.searchsorted(episode, episode, "right") - 1
    # A knot stands for a stride of steps, and is fitted at the middle of it.
    ahead = np.arange(KNOTS) * predictor.stride + (predictor.stride + 1) // 2

    def errors(anchors: Ints, places: Ints) -> tuple[Tensor, Tensor]:
        """The mean squared errors of the network and of hold-last, near these rows."""
        begin = np.maximum(anchors - _CONTEXT + 1, first[anchors])
        stretch = np.minimum(begin[:, None] + np.arange(_CONTEXT), last[anchors, None])
        # A row's features come before its signals, so the next row's are the state that has them.
        codes, _ = network.encode(features[np.minimum(stretch + 1, last[anchors, None])])
        now = stretch[:, places].ravel()
        # The state after an episode's end is its last one, as it is for an absorbing task.
        later = np.minimum(now[:, None] + ahead, last[now, None])
        moves = (signals[later] - signals[now, None]) / network.spread
        predicted = network.decode(codes[:, places].flatten(0, 1)) / network.spread
        return (predicted - moves).square().mean(), moves.square().mean()

    fitted, held = split(episode, rng)
    held, every = held[:: max(len(held) // 128, 1)], np.arange(0, _CONTEXT, 4)
    optimiser = Optimiser(network)
    best, least, hold_last = predictor.arrays(), math.inf, math.nan
    for update in range(_UPDATES):
        loss, _ = errors(rng.choice(fitted, _STRETCHES), rng.integers(_CONTEXT, size=_STARTS))
        torch.autograd.backward(loss)
        optimiser.step(_RATE * (1 - update / _UPDATES))
        if (update + 1) % (_UPDATES // _CHECKS) == 0:
            with torch.no_grad():
                error, hold_last = (math.sqrt(value) for value in errors(held, every))
            if error < least:
                best, least = predictor.arrays(), error
    predictor.load(best)
    return {"predictor_error": least, "hold_last_error": hold_last}


def _deviation(values: Tensor) -> Tensor:
    deviation = values.std(0, correction=0)
    return torch.where(deviation > 1e-8, deviation, 1)
