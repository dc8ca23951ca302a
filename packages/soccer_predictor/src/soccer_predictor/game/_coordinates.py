"""The state as numbers, for the online policy and for the baseline that sees no image."""

import numpy as np

from soccer_predictor._arrays import Floats, Ints
from soccer_predictor.game._frames import DIRECTIONS, LENGTH, THEM, US, Frames

LAG = 2
"""The ball's velocity is taken over this many frames, because the minimap is coarse."""
UNITS = DIRECTIONS / np.maximum(np.hypot(*DIRECTIONS.T), 1)[:, None]
_NEAREST = 3
_FAR = 40.0
SIZE = 4 + 5 + len(DIRECTIONS) + 4 * (1 + 2 * _NEAREST)


def nearest(places: Floats, centre: Floats, count: int, beyond: float = -1.0) -> Floats:
    """Offsets (n, count, 2) from `centre` (n, 2) of the closest `places`, or NaN past the last."""
    offsets = places - centre[:, None]
    distances = np.linalg.norm(offsets, axis=2)
    offsets[distances <= beyond] = np.nan
    order = np.argsort(np.where(distances > beyond, distances, np.inf), axis=1)[:, :count]
    return np.take_along_axis(offsets, order[..., None], axis=1)


def coordinates(frames: Frames, earlier: Floats, holder: Ints) -> Floats:
    """Rows (n, SIZE), given the ball `LAG` frames earlier and the team that last had it.

    The ball and the nearest players of each team stand relative to the active player.
    """
    offsets = np.concatenate(
        [
            (frames.ball - frames.active)[:, None],
            nearest(frames.players[:, US], frames.active, _NEAREST, beyond=0),
            nearest(frames.players[:, THEM], frames.active, _NEAREST),
        ],
        axis=1,
    )
    distances = np.linalg.norm(offsets, axis=2, keepdims=True)
    bearings = offsets / np.maximum(distances, 1)
    blocks = [
        frames.ball / (LENGTH / 2),
        (frames.ball - earlier) / LAG,
        np.column_stack([frames.team, holder])[..., None] == (US, THEM),
        frames.in_play,
        frames.heading[:, None] == np.arange(len(DIRECTIONS)),
        bearings,
        bearings @ UNITS[frames.heading, :, None],
        np.sqrt(np.fmin(distances, _FAR) / _FAR),
    ]
    rows = [block.reshape(len(frames), -1) for block in blocks]
    return np.nan_to_num(np.concatenate(rows, axis=1, dtype=np.float32))
