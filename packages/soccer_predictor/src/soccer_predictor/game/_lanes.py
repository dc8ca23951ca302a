"""Where a short pass would go, and how safely."""

from typing import NamedTuple

import numpy as np

from soccer_predictor._arrays import Floats
from soccer_predictor.game._coordinates import UNITS, nearest
from soccer_predictor.game._frames import PLAYERS, THEM, US, Frames

_AIM_AHEAD = 7.0
"""Metres ahead at which the engine aims the shortest press of the button."""
_AMPLE_ROOM, _AMPLE_SPACE, _AMPLE_PREFERENCE = 2.0, 15.0, 0.2


class Lanes(NamedTuple):
    """The pass that the active player would make in each of the eight directions, as (n, 8)."""

    length: Floats
    """Metres to the team-mate whom the engine would pick."""
    forward: Floats
    """How far the pass points at their goal, from -1 to 1."""
    angle: Floats
    """Radians between the direction and the team-mate."""
    preference: Floats
    """How clearly the engine prefers him to the next."""
    room: Floats
    """Above 1, no opponent can reach the ball on its way."""
    space: Floats
    """Metres from him to an opponent."""


LANE_SIZE = len(Lanes._fields) * len(UNITS)


def lanes(frames: Frames) -> Lanes:
    """The engine picks the team-mate who is nearest to the aim, by place and by angle."""
    mates = nearest(frames.players[:, US], frames.active, PLAYERS, beyond=0)
    rivals = frames.players[:, THEM] - frames.active[:, None]
    bearings = mates / np.linalg.norm(mates, axis=2, keepdims=True)
    angles = np.arccos(np.clip(bearings @ UNITS[1:].T, -1, 1))
    misses = np.linalg.norm(mates[:, :, None] - _AIM_AHEAD * UNITS[1:], axis=3)
    costs = 0.8 * (misses / 70) ** 0.8 + angles / np.pi
    order = np.argsort(costs, axis=1)
    least, second = np.take_along_axis(costs, order[:, :2], axis=1).transpose(1, 0, 2)
    passes = np.take_along_axis(mates, order[:, 0, :, None], axis=1)
    length = np.linalg.norm(passes, axis=2)
    markers = np.linalg.norm(rivals[:, :, None] - passes[:, None], axis=3)
    return Lanes(
        length=length,
        forward=passes[..., 0] / length,
        angle=np.take_along_axis(angles, order[:, :1], axis=1)[:, 0],
        preference=np.fmin(second - least, _AMPLE_PREFERENCE),
        room=room(passes, rivals, _AMPLE_ROOM),
        space=np.fmin.reduce(markers, axis=1, initial=_AMPLE_SPACE),
    )


def room(passes: Floats, rivals: Floats, ample: float) -> Floats:
    """For passes (n, k, 2), the least of each opponent's distance from it over what he covers."""
    lengths = np.linalg.norm(passes, axis=2)[:, None]
    along = np.clip(rivals @ passes.transpose(0, 2, 1) / lengths**2, 0.15, 1.1)
    gaps = np.linalg.norm(rivals[:, :, None] - along[..., None] * passes[:, None], axis=3)
    # An opponent covers a stride, and a metre more for every four that the ball rolls.
    return np.asarray(np.fmin.reduce(gaps / (1.5 + along * lengths / 4), axis=1, initial=ample))


def lane_rows(frames: Frames) -> Floats:
    """Rows (n, LANE_SIZE): the eight lanes, and again the one of the held direction, if any."""
    eight = np.nan_to_num(np.stack(lanes(frames), axis=1))
    held = np.take_along_axis(eight, frames.heading[:, None, None] - 1, axis=2)
    nine = np.concatenate([eight, held * (frames.heading > 0)[:, None, None]], axis=2)
    return nine.reshape(len(frames), -1).astype(np.float32)
