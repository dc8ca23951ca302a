"""The CNN of section 5.1, and the small model that it is set against."""

import torch
from torch import Tensor, nn

from soccer_predictor.game._coordinates import SIZE
from soccer_predictor.game._frames import ACTIONS
from soccer_predictor.game._images import GREEN

DEADLINE = 20
"""d of eq. 32, in frames."""
PASS_OUTPUTS = 2 * DEADLINE + 1
"""Logits of `pass` now, and at each of the next d frames if it holds now and if it does not."""
_VIEW, _CLOSE = 48, 16


class Cnn(nn.Module):
    """Looks at the 48 by 48 pixels around the ball, and more closely at the middle ones.

    Centring makes the same situation look the same all over the pitch, which saves most of the
    data and the time that a view of the whole image would need.
    """

    def __init__(self, chances: int) -> None:
        super().__init__()
        self.convolutions = nn.Sequential(
            *(nn.Conv2d(3, 16, 4, 2, 1), nn.ReLU(inplace=True)),
            *(nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU(inplace=True)),
            *(nn.Conv2d(32, 32, 3, 2, 1), nn.ReLU(inplace=True)),
            nn.Flatten(),
        )
        self.heads = _dense(32 * (_VIEW // 8) ** 2 + 3 * _CLOSE**2 + 2, 192, chances)

    def forward(self, images: Tensor) -> Tensor:
        """Logits of the chances and then of the actions, from bytes (n, 3, rows, columns)."""
        count, _, rows, columns = images.shape
        # The ball is the brightest green: its trail has faded.
        ball = images[:, GREEN].flatten(1).argmax(dim=1)
        row, column = ball // columns, ball % columns
        padded = nn.functional.pad(images, (_VIEW // 2,) * 4)
        windows = padded.unfold(2, _VIEW, 1).unfold(3, _VIEW, 1)
        view = windows[torch.arange(count, device=images.device), :, row, column]
        view = view.contiguous(memory_format=torch.channels_last) / 64
        middle = slice((_VIEW - _CLOSE) // 2, (_VIEW + _CLOSE) // 2)
        place = torch.stack([row / rows, column / columns], dim=1) * 4 - 2
        parts = [self.convolutions(view), view[:, :, middle, middle].flatten(1), place]
        logits: Tensor = self.heads(torch.cat(parts, dim=1))
        return logits


def on_coordinates(chances: int) -> nn.Module:
    return _dense(SIZE, 128, chances)


def _dense(inputs: int, hidden: int, chances: int) -> nn.Module:
    return nn.Sequential(
        *(nn.Linear(inputs, hidden), nn.ReLU()),
        *(nn.Linear(hidden, hidden), nn.ReLU()),
        nn.Linear(hidden, chances + ACTIONS),
    )
