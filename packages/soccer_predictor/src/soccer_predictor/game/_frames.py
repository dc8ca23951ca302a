"""The state of a game.

Positions are metres from the centre spot of a 105 by 68 pitch. Our team attacks towards +x, and
+y is down the image.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from soccer_predictor._arrays import Floats, Ints, Mask

LENGTH, WIDTH = 105.0, 68.0
GOAL = np.array([LENGTH / 2, 0], np.float32)
"""The middle of their goal line."""
BOX = (16.5, 20.16)
"""How far a penalty area reaches from there, along the pitch and to each side."""
RATE = 10
"""Frames a second."""
PLAYERS = 11
HINDSIGHT = 2
"""In a real match, who has the ball is judged from this many frames before and after."""
REAL = "match "
"""How the `source` of a game from a real match begins."""
US, THEM, NOBODY = 0, 1, -1

IDLE, SHORT_PASS, SHOT, SPRINT, STOP, ACTIONS = 0, 11, 12, 13, 14, 19
"""Some of the engine's actions, and their number. 1 to 8 run in `DIRECTIONS`, until `STOP`."""
DIRECTIONS = np.array(
    [(0, 0), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1), (0, 1), (-1, 1)]
)


@dataclass(frozen=True)
class Frames:
    """n moments: one game through time, or n games at one step. What is not there is NaN."""

    players: Floats
    """(n, 2, 11, 2): each team's positions, in no particular order."""
    ball: Floats
    """(n, 2)"""
    active: Floats
    """(n, 2): the player of ours who is being controlled."""
    heading: Ints
    """(n,): the row of `DIRECTIONS` in which he has been told to run."""
    team: Ints
    """(n,): who has the ball: `US`, `THEM` or `NOBODY`."""
    owner: Ints
    """(n,): a number for the player who has it."""
    in_play: Mask
    """(n,): false while a set piece is being prepared."""
    score: Ints
    """(n, 2): our goals and theirs, or -1 where they are not known."""

    def __len__(self) -> int:
        return len(self.ball)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    @property
    def has_ball(self) -> Mask:
        """(n,): where the ball's position is known. Only these frames are learned and scored."""
        return np.asarray(~np.isnan(self.ball).any(axis=1))

    @property
    def has_score(self) -> bool:
        """Whether goals are known, as they are not in a real match."""
        return bool((self.score >= 0).all())

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


@dataclass(frozen=True)
class Game:
    """One unbroken stretch of play, at 10 frames a second."""

    frames: Frames
    actions: Ints
    """(T,): what the expert chose at each frame, or -1 where that is not known."""
    source: str
    """Games with the same source show the same play, and so are held out together."""

    def __len__(self) -> int:
        return len(self.frames)
