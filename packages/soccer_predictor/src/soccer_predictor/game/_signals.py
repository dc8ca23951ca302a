"""What a formula can read of a game. The engine's tasks and real matches share these names."""

from dataclasses import replace

import numpy as np

from soccer_predictor._arrays import Array, Floats
from soccer_predictor.game._events import Events, find_events
from soccer_predictor.game._frames import BOX, GOAL, LENGTH, NOBODY, THEM, US, Frames

SCORING = ("goal", "conceded")
"""The signals that tracking data does not give."""


def find_signals(frames: Frames) -> dict[str, Array]:
    """One game as a trace for `twtl`. An untracked ball stays where it was last seen."""
    rows, seen = np.arange(len(frames)), frames.has_ball
    ball = frames.ball[np.maximum.accumulate(np.where(seen, rows, seen.argmax()))]
    found = signals(replace(frames, ball=np.nan_to_num(ball)), find_events(frames))
    return {k: v for k, v in found.items() if frames.has_score or k not in SCORING}


def signals(frames: Frames, events: Events) -> dict[str, Array]:
    """Each signal (n,) at n frames. y grows up the picture, as it does in a plain table."""
    distances = np.linalg.norm(frames.players - frames.ball[:, None, None], axis=3)
    nearest = np.fmin.reduce(distances, axis=2, initial=LENGTH)
    # Until the first touch, the ball belongs to whoever stands at it.
    holder = np.where(events.holder == NOBODY, nearest.argmin(axis=1), events.holder)
    playing = frames.in_play & ~(events.goal | events.conceded)
    x, y = frames.ball.T
    return {
        "received": events.received,
        "intercepted": events.intercepted,
        "lost": events.lost,
        "goal": events.goal,
        "conceded": events.conceded,
        "ours": (playing & (holder == US) & ~events.lost) | events.goal,
        "theirs": (playing & (holder == THEM)) | events.conceded,
        "in_play": frames.in_play,
        "in_box": (np.abs(frames.ball - GOAL) <= BOX).all(axis=1) & (x <= GOAL[0]),
        "ball_x": _rounded(x),
        "ball_y": _rounded(-y),
        "goal_distance": _rounded(np.linalg.norm(frames.ball - GOAL, axis=1)),
        "our_distance": _rounded(nearest[:, US]),
        "their_distance": _rounded(nearest[:, THEM]),
    }


def _rounded(metres: Floats) -> Floats:
    """To a centimetre, so that a table holds the very numbers that a search reads."""
    return np.asarray(metres.astype(float).round(2) + 0.0)
