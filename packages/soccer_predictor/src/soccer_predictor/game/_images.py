"""The RGB abstraction of eq. 33: our team in red, the ball in green and theirs in blue."""

import numpy as np

import twtl
from soccer_predictor._arrays import Floats, Ints, Mask, Pixels
from soccer_predictor._errors import SoccerError
from soccer_predictor.game._frames import DIRECTIONS, LENGTH, THEM, US, Frames

ROWS, COLUMNS = 72, 96
SHAPE = (3, ROWS, COLUMNS)
PIXEL = np.array([LENGTH / COLUMNS, 1.0])
"""A pixel's width and height in metres. These are the engine's own minimap's."""
RED, GREEN, BLUE = range(3)
FADE = 0.75
"""Epsilon of eq. 33."""
FULL, MARK = 255, 128
HALO = 60
"""Around a ball that is ours. At `FADE` it never adds up to `FULL`, so the ball stays brightest."""


class Trail:
    """The images of n games as they are played."""

    def __init__(self, count: int, fade: float = FADE) -> None:
        if not 0 <= fade < 1:
            raise SoccerError(f"fade must be at least 0 and below 1, and is {fade}.")
        self._images = np.zeros((count, *SHAPE), np.uint8)
        self._fade = int(fade * 256)

    def reset(self, mask: Mask) -> None:
        self._images[mask] = 0

    def update(self, frames: Frames, games: Ints | None = None) -> Pixels:
        """Images (n, 3, 72, 96) of the next frames. `games` says whose each frame is."""
        games = np.arange(len(frames)) if games is None else games
        out = np.empty((len(frames), *SHAPE), np.uint8)
        places = (frames.players, frames.ball, frames.active)
        # One type and one layout, so that the kernel is compiled once.
        players, ball, active = (np.ascontiguousarray(a, np.float32) for a in places)
        marks = np.column_stack([DIRECTIONS[frames.heading], frames.team == US])
        _draw(self._images, games, self._fade, players, ball, active, marks, out)
        return out


def draw(frames: Frames, fade: float = FADE) -> Pixels:
    """The image of each frame of one game, of shape (T, 3, 72, 96)."""
    return Trail(1, fade).update(frames, np.zeros(len(frames), np.int64))


@twtl.kernel
def _draw(
    images: Pixels,
    games: Ints,
    fade: int,
    players: Floats,
    ball: Floats,
    active: Floats,
    marks: Ints,
    out: Pixels,
) -> None:
    """A row of `marks` is the active player's direction, and whether the ball is ours."""
    for row in range(len(games)):
        image = images[games[row]]
        flat = image.reshape(-1)
        for i in range(len(flat)):
            flat[i] = np.uint16(flat[i] * np.uint16(fade)) >> 8
        for player in range(players.shape[2]):
            _add(image[RED], players[row, US, player], 0, 0, FULL)
            _add(image[BLUE], players[row, THEM, player], 0, 0, FULL)
        _add(image[GREEN], ball[row], 0, 0, FULL)
        # The active player is a cross, with a dot in the direction in which he is sent.
        for right, down in ((-1, 0), (1, 0), (0, -1), (0, 1)):
            _add(image[RED], active[row], right, down, MARK)
            _add(image[GREEN], ball[row], right, down, HALO * marks[row, 2])
        _add(image[RED], active[row], 3 * marks[row, 0], 3 * marks[row, 1], MARK)
        copy = out[row].reshape(-1)
        for i in range(len(flat)):
            copy[i] = flat[i]


@twtl.kernel
def _add(channel: Pixels, place: Floats, right: int, down: int, amount: int) -> None:
    """Brighten one pixel, up to `FULL`. What has left the pitch is drawn on the border."""
    if np.isnan(place[0] + place[1]):
        return
    column = int(min(max(place[0] / PIXEL[0] + COLUMNS / 2, 0), COLUMNS - 1)) + right
    row = int(min(max(place[1] / PIXEL[1] + ROWS / 2, 0), ROWS - 1)) + down
    if 0 <= row < ROWS and 0 <= column < COLUMNS:
        channel[row, column] = min(channel[row, column] + amount, FULL)
