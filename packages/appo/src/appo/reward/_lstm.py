"""The learned predictor of eq. 13: an LSTM encoder-decoder over the task's signals."""

import torch
from torch import Tensor, nn

from appo._arrays import Array, Floats, Mask, Signals
from appo.environment._problem import Problem, State

KNOTS = 8
HIDDEN = 32


class EncoderDecoder(nn.Module):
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

    def __init__(self, problem: Problem, seed: int) -> None:
        self.names = problem.formula.signals
        self.stride = max(-(-problem.formula.horizon // KNOTS), 1)
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            self.network = EncoderDecoder(problem.width, len(self.names))
        self._memory: tuple[Tensor, Tensor] | None = None

    def predict(self, state: State, signals: Signals) -> Signals:
        with torch.inference_mode():
            features = torch.from_numpy(state.features)[:, None]
            codes, self._memory = self.network.encode(features, self._memory)
            moves: Floats = self.network.decode(codes[:, 0]).numpy()
        future = {name: signals[name][:, None] + moves[..., i] for i, name in enumerate(self.names)}
        # A Boolean signal is predicted as a chance, and must stay Boolean for its margin.
        return {k: v > 0.5 if signals[k].dtype == bool else v for k, v in future.items()}

    def reset(self, mask: Mask) -> None:
        if self._memory is None or mask.all():
            self._memory = None
            return
        kept = torch.from_numpy(~mask)[None, :, None]
        self._memory = (self._memory[0] * kept, self._memory[1] * kept)

    def arrays(self) -> dict[str, Array]:
        return {name: value.numpy().copy() for name, value in self.network.state_dict().items()}

    def load(self, arrays: dict[str, Array]) -> None:
        self.network.load_state_dict({name: torch.tensor(a) for name, a in arrays.items()})
