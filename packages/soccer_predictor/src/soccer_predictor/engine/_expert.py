"""A script that keeps the ball moving. It reads only what the image shows, so it can be cloned."""

import numpy as np

from soccer_predictor._arrays import Floats, Ints
from soccer_predictor.game._coordinates import UNITS, nearest
from soccer_predictor.game._frames import SHORT_PASS, THEM, US, Frames

_REACH = 8.0
"""Metres from the ball at which a pass is lined up, so that it leaves at the first touch."""
_CANDIDATES, _TOO_CLOSE = 4, 3.0
_AMPLE_ROOM, _METRES_FOR_ROOM = 1.5, 30.0


def expert(frames: Frames) -> Ints:
    """An action for each frame: chase the ball, turn to a free team-mate, or pass."""
    ball = frames.ball - frames.active
    rival = nearest(frames.players[:, THEM], frames.ball, 1)[:, 0]
    first = np.linalg.norm(ball, axis=1) <= np.fmin(np.linalg.norm(rival, axis=1), _REACH)
    aim = _towards(_best_pass(frames))
    return np.where(first, np.where(frames.heading == aim, SHORT_PASS, aim), _towards(ball))


def _best_pass(frames: Frames) -> Floats:
    """The offset (n, 2) of a team-mate who is near, and whose lane no opponent can reach."""
    mates = nearest(frames.players[:, US], frames.active, _CANDIDATES, beyond=_TOO_CLOSE)
    rivals = frames.players[:, THEM] - frames.active[:, None]
    lengths = np.linalg.norm(mates, axis=2)[:, None]
    along = np.clip(rivals @ mates.transpose(0, 2, 1) / lengths**2, 0.15, 1.1)
    gaps = np.linalg.norm(rivals[:, :, None] - along[..., None] * mates[:, None], axis=3)
    # An opponent covers a stride, and a metre more for every four that the ball rolls.
    room = np.fmin.reduce(gaps / (1.5 + along * lengths / 4), axis=1, initial=_AMPLE_ROOM)
    best = np.nan_to_num(_METRES_FOR_ROOM * room - lengths[:, 0], nan=-np.inf).argmax(axis=1)
    return np.asarray(np.nan_to_num(mates[np.arange(len(best)), best]))


def _towards(offsets: Floats) -> Ints:
    return np.asarray(1 + np.argmax(offsets @ UNITS[1:].T, axis=1))
