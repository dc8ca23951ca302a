"""The learned predictor of eq. 13: an LSTM encoder-decoder over the task's signals."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from appo._arrays import Floats, Ints, Mask, Signals
from appo._errors import AppoError
from appo.demonstrations._replay import Experience
from appo.environment._problem import Problem, State
from appo.networks._modules import SavedModule, adam_for
from appo.prior._cloning import split

KNOTS, HIDDEN = 8, 32
_UPDATES, _CHECKS, _RATE = 300, 10, 1e-2
_CONTEXT, _STRETCHES, _STARTS = 32, 32, 4
"""A minibatch is `_STRETCHES` runs of `_CONTEXT` steps, each decoded from `_STARTS` of them."""


class EncoderDecoder(SavedModule):
    """The encoder reads the states so far. From its memory the decoder unrolls the future."""

    shift: Tensor
    gain: Tensor
    spread: Tensor

    def __init__(self, width: int, signals: int) -> None:
        super().__init__()
        self.encoder = nn.LSTM(width, HIDDEN, batch_first=True)
        self.decoder = nn.LSTM(HIDDEN, HIDDEN, batch_first=True)
        self.head = nn.Linear(HIDDEN, signals)
        self.register_buffer("shift", torch.zeros(width))
        self.register_buffer("gain", torch.ones(width))
        self.register_buffer("spread", torch.ones(signals))

    def encode(
        self, features: Tensor, memory: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """Codes (n, T, HIDDEN) for features (n, T, width), and the memory after them."""
        codes, after = self.encoder(((features - self.shift) * self.gain).clamp(-10, 10), memory)
        return codes, after

    def decode(self, codes: Tensor) -> Tensor:
        """How far each signal will have moved at each knot, of shape (n, KNOTS, signals)."""
        steps, _ = self.decoder(codes[:, None].expand(-1, KNOTS, -1))
        moves: Tensor = self.head(steps) * self.spread
        return moves


class LstmPredictor:
    """Predicts the signals at `KNOTS` times that are spread over the horizon."""

    network: EncoderDecoder

    def __init__(self, problem: Problem, seed: int) -> None:
        formula = problem.formula
        self.names = [name for name in formula.signals if name not in formula.word_signals]
        """The signals that it predicts. Words are taken to stay as they are."""
        if not self.names:
            raise AppoError("The LSTM predicts numbers, and this task reads none.")
        self.stride = max(-(-(problem.attempt_steps - 1) // KNOTS), 1)
        self._width, self._seed = problem.width, seed
        self._memory: tuple[Tensor, Tensor] | None = None

    def build(self, numbers: int) -> EncoderDecoder:
        """Make the network, once it is known how many numbers the signals have in all."""
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(self._seed)
            self.network = EncoderDecoder(self._width, numbers)
        return self.network

    def predict(self, state: State, signals: Signals) -> Signals:
        with torch.inference_mode():
            features = torch.from_numpy(state.features)[:, None]
            codes, self._memory = self.network.encode(features, self._memory)
            moves: Floats = self.network.decode(codes[:, 0]).numpy()
        future = {name: now[:, None].repeat(KNOTS, axis=1) for name, now in signals.items()}
        for name in self.names:
            own, moves = np.split(moves, [signals[name][0].size], axis=2)
            values = future[name] + own.reshape(future[name].shape)
            # A Boolean signal is predicted as a chance, and must stay Boolean for its margin.
            future[name] = values > 0.5 if signals[name].dtype == bool else values
        return future

    def reset(self, mask: Mask) -> None:
        if self._memory is None or mask.all():
            self._memory = None
            return
        kept = torch.from_numpy(~mask)[None, :, None]
        self._memory = (self._memory[0] * kept, self._memory[1] * kept)


def fit_predictor(
    predictor: LstmPredictor, experience: Experience, rng: np.random.Generator
) -> dict[str, float]:
    """Fit the predictor, and give its held-out error beside that of holding the last value.

    Both are root mean square errors over the knots, in units of each signal's deviation.
    """
    features = torch.from_numpy(experience.features)
    columns = [experience.signals[name] for name in predictor.names]
    signals = torch.from_numpy(np.column_stack(columns).astype(np.float32))
    network, episode = predictor.build(signals.shape[1]), experience.episode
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
    optimiser = adam_for(network)
    best, least, hold_last = network.arrays(), math.inf, math.nan
    for update in range(_UPDATES):
        loss, _ = errors(rng.choice(fitted, _STRETCHES), rng.integers(_CONTEXT, size=_STARTS))
        torch.autograd.backward(loss)
        optimiser.step(_RATE * (1 - update / _UPDATES))
        if (update + 1) % (_UPDATES // _CHECKS) == 0:
            with torch.no_grad():
                error, hold_last = (math.sqrt(value) for value in errors(held, every))
            if error < least:
                best, least = network.arrays(), error
    network.load(best)
    return {"predictor_error": least, "hold_last_error": hold_last}


def _deviation(values: Tensor) -> Tensor:
    deviation = values.std(0, correction=0)
    return torch.where(deviation > 1e-8, deviation, 1)
