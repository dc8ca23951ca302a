"""Scripts that keep the ball moving. They read only what the image shows, so they can be cloned."""

import numpy as np

from soccer_predictor._arrays import Floats, Ints
from soccer_predictor.engine._scenarios import scenario_named
from soccer_predictor.game._coordinates import UNITS, nearest
from soccer_predictor.game._frames import (
    GOAL,
    IDLE,
    NOBODY,
    SHORT_PASS,
    SHOT,
    SPRINT,
    STOP,
    THEM,
    US,
    Frames,
)
from soccer_predictor.game._lanes import lanes, room

_REACH = 8.0
"""Metres from the ball at which a pass is lined up, so that it leaves at the first touch."""
_CANDIDATES, _TOO_CLOSE = 4, 3.0
_AMPLE_ROOM, _METRES_FOR_ROOM = 1.5, 30.0
_CORRIDOR, _RANGE = 10.0, 16.0
"""Metres to each side of the middle in which the attack goes for goal, and from which it shoots."""
_WAY = (10.0, 2.0)
"""Metres ahead and to each side in which an opponent is in the way."""
_AT_FEET = 3.0
_PRESS_CHANCE = 0.4
"""The chance of pressing the button. Held down, it makes a long pass to somebody else."""


def expert(
    frames: Frames, scenario: str = "academy", rng: np.random.Generator | None = None
) -> Ints:
    """An action for each frame. The script for 11v11 draws from `rng` when to press the button."""
    script = scenario_named(scenario).script
    ball = frames.ball - frames.active
    rival = np.linalg.norm(nearest(frames.players[:, THEM], frames.ball, 1)[:, 0], axis=1)
    if script == "keep-away":
        return _keep_away(frames, ball, rival, np.random.default_rng(rng))
    aim, button = _attack(frames) if script == "attacking" else (_free_mate(frames), SHORT_PASS)
    # Chase the ball, turn on the way, and press before it arrives, so that it leaves at once.
    first = np.linalg.norm(ball, axis=1) <= np.fmin(rival, _REACH)
    return np.where(first, np.where(frames.heading == aim, button, aim), _towards(ball))


def _attack(frames: Frames) -> tuple[Ints, Ints]:
    """Where to face and what to press: shoot from near, run if the way is open, and else pass."""
    goal, rivals = GOAL - frames.active, frames.players[:, THEM] - frames.active[:, None]
    blocked = ((rivals[..., 0] > 0) & (np.abs(rivals) < _WAY).all(axis=2)).any(axis=1)
    central = np.abs(goal[:, 1]) < _CORRIDOR
    shoots, runs = central & (np.linalg.norm(goal, axis=1) < _RANGE), central & ~blocked
    aim = np.where(shoots | runs, _towards(goal), _free_mate(frames))
    return aim, np.select([shoots, runs], [SHOT, SPRINT], SHORT_PASS)


def _free_mate(frames: Frames) -> Ints:
    """The direction of a team-mate who is near and whose lane is free."""
    mates = nearest(frames.players[:, US], frames.active, _CANDIDATES, beyond=_TOO_CLOSE)
    free = room(mates, frames.players[:, THEM] - frames.active[:, None], _AMPLE_ROOM)
    merits = _METRES_FOR_ROOM * free - np.linalg.norm(mates, axis=2)
    best = np.nan_to_num(merits, nan=-np.inf).argmax(axis=1)
    return _towards(np.nan_to_num(mates[np.arange(len(best)), best]))


def _keep_away(frames: Frames, ball: Floats, rival: Floats, rng: np.random.Generator) -> Ints:
    """Pass backwards, where few opponents follow, and avoid duels: what they win is soon lost.

    The engine steers a player to a loose ball by itself, so the direction is free for aiming.
    """
    distance = np.linalg.norm(ball, axis=1)
    ours = (frames.team == US) | ((frames.team == NOBODY) & (distance <= rival - 1))
    aim = _safest_direction(frames)
    press = (distance <= _AT_FEET) & (rng.random(len(frames)) < _PRESS_CHANCE)
    cases = [ours & (frames.heading != aim), ours & press, ours]
    contested = (frames.team == THEM) | (rival < _AT_FEET)
    return np.select([*cases, contested], [aim, SHORT_PASS, IDLE, _towards(-ball)], STOP)


def _safest_direction(frames: Frames) -> Ints:
    lane = lanes(frames)
    # Close to our goal line, there is less to gain by going further back.
    upfield = np.clip((frames.active[:, :1] + 55) / 10, 0, 1)
    safety = lane.room + 0.1 * lane.space - 0.5 * upfield * lane.forward
    accuracy = 2 * lane.preference - 0.3 * lane.angle - 0.04 * lane.length - (lane.length < 4) / 2
    # A direction that keeps changing is never held long enough to pass in.
    held = frames.heading[:, None] == np.arange(1, len(UNITS))
    return np.asarray(1 + np.nan_to_num(safety + accuracy + 0.15 * held, nan=-np.inf).argmax(1))


def _towards(offsets: Floats) -> Ints:
    return np.asarray(1 + np.argmax(offsets @ UNITS[1:].T, axis=1))
