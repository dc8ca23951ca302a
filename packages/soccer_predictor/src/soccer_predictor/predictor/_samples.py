"""Games as inputs and concrete-time labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from soccer_predictor._arrays import Array, Ints, Mask
from soccer_predictor._errors import SoccerError
from soccer_predictor.game._coordinates import LAG, coordinates
from soccer_predictor.game._events import find_events
from soccer_predictor.game._frames import ACTIONS, HINDSIGHT, NOBODY, REAL, Frames, Game
from soccer_predictor.game._images import FADE, draw
from soccer_predictor.predictor._networks import DEADLINE

View = Literal["trail", "frame", "coordinates"]
"""What a model sees: the image of eq. 33, that of one frame, or numbers."""

# Runs up and runs down swap. The last entry keeps an unknown action, -1, unknown.
_MIRRORED = np.array([0, 1, 8, 7, 6, 5, 4, 3, 2, *range(9, ACTIONS), -1])
_HELD_OUT = 0.15
_LEAST_SOURCES = 3


class Split(NamedTuple):
    """Games to fit, to calibrate on, and to score."""

    training: list[Game]
    validation: list[Game]
    test: list[Game]


def split(games: Sequence[Game], seed: int = 0) -> Split:
    """Split by game: neighbouring frames are so alike that a split by frame would flatter."""
    sources = sorted({game.source for game in games if game.frames.has_ball.any()})
    if len(sources) < _LEAST_SOURCES:
        raise SoccerError(
            f"Training needs at least {_LEAST_SOURCES} games or spells of play, to hold some out, "
            f"and there are {len(sources)}."
        )
    shuffled = np.random.default_rng(seed).permutation(sources).tolist()
    held = max(round(_HELD_OUT * len(sources)), 1)
    parts = map(set, (shuffled[2 * held :], shuffled[held : 2 * held], shuffled[:held]))
    return Split(*([game for game in games if game.source in part] for part in parts))


def as_known(game: Game) -> Frames:
    """The frames as they could be known at the time. A real ball's owner is known only later."""
    if not game.source.startswith(REAL):
        return game.frames
    team = np.concatenate([np.full(HINDSIGHT, NOBODY), game.frames.team])[: len(game)]
    return replace(game.frames, team=team)


def inputs(frames: Frames, view: View) -> Array:
    """What a model sees at each frame of a game."""
    if view == "coordinates":
        earlier = frames.ball[np.maximum(np.arange(len(frames)) - LAG, 0)]
        return coordinates(frames, earlier, find_events(frames).holder)
    return draw(frames, FADE if view == "trail" else 0.0)


def pass_labels(frames: Frames) -> Mask:
    """(T, d + 1): whether `pass` holds at each frame and at the d after it. Past the end, no."""
    passing = np.pad(find_events(frames).passing, (0, DEADLINE))
    return sliding_window_view(passing, DEADLINE + 1)


def goal_labels(games: Sequence[Game]) -> Mask:
    """(n, d): at the frames with a ball, whether we have scored by each of the d after it."""
    parts = []
    for game in games:
        goals = np.pad(find_events(game.frames).goal[1:], (0, DEADLINE))
        parts.append(sliding_window_view(goals, DEADLINE)[game.frames.has_ball])
    return np.logical_or.accumulate(np.concatenate(parts), axis=1)


def labels(games: Sequence[Game]) -> tuple[Mask, Ints]:
    """The concrete-time labels of frames with a ball: passes (n, d + 1), and actions (n,)."""
    passes = [pass_labels(game.frames)[game.frames.has_ball] for game in games]
    actions = [game.actions[game.frames.has_ball] for game in games]
    return np.concatenate(passes), np.concatenate(actions, dtype=np.int64)


def mirrored(game: Game) -> Game:
    """The same game with the touchlines swapped."""
    frames, flip = game.frames, np.array([1, -1], np.float32)
    places = {name: getattr(frames, name) * flip for name in ("players", "ball", "active")}
    frames = replace(frames, heading=_MIRRORED[frames.heading], **places)
    return Game(frames, _MIRRORED[game.actions], game.source)
