"""Who has the ball, which tracking data does not say."""

import numpy as np

from soccer_predictor._arrays import Floats, Ints
from soccer_predictor.game._frames import HINDSIGHT, NOBODY, RATE

REACH = 1.5
"""Metres from a player's tracked centre."""
HEIGHT = 2.4
CARRIED = 4.0
"""Metres a second: a ball that moves slower than this, relative to a player, is with him."""
DEFLECTED = 5.0
"""Metres a second: a change of velocity this large is a touch."""


def owners(ball: Floats, height: Floats, players: Floats) -> Ints:
    """For each frame, the nearest of `players` (T, P, 2) if he carries or touches the ball.

    A ball that only flies past somebody has no owner.
    """
    frames = np.arange(len(ball))
    offsets = ball[:, None] - players
    distances = np.nan_to_num(np.linalg.norm(offsets, axis=2), nan=np.inf)
    closest = distances.argmin(axis=1)
    before, after = np.clip([frames - HINDSIGHT, frames + HINDSIGHT], 0, len(ball) - 1)
    drift = (offsets[after, closest] - offsets[before, closest]) * RATE / (2 * HINDSIGHT)
    turn = (ball[after] - 2 * ball + ball[before]) * RATE / HINDSIGHT
    controls = (np.linalg.norm(drift, axis=1) < CARRIED) | (
        np.linalg.norm(turn, axis=1) > DEFLECTED
    )
    within_reach = (distances[frames, closest] < REACH) & ~(height > HEIGHT)
    return np.where(within_reach & controls, closest, NOBODY)
