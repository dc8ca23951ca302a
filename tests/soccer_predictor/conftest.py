"""Hand-built games."""

import numpy as np
import pytest

from soccer_predictor import Frames, Game


def build(script, ball=None):
    """A frame for each letter: a-c are our players, x-z theirs, . a free ball, # a set piece,
    G a goal of ours and C one that we concede."""
    count, letters = len(script), np.array(list(script))
    players = np.full((count, 2, 11, 2), np.nan, np.float32)
    players[:, 0, :2], players[:, 1, 0] = [(-10, 5), (10, -5)], (30, 20)
    return Frames(
        players=players,
        ball=np.zeros((count, 2), np.float32) if ball is None else np.float32(ball),
        active=players[:, 0, 0].copy(),
        heading=np.zeros(count, int),
        team=np.array(["abcxyz".find(letter) // 3 for letter in script]),
        owner=np.array(["abcxyz".find(letter) % 3 for letter in script]),
        in_play=letters != "#",
        score=np.column_stack([(letters == "G").cumsum(), (letters == "C").cumsum()]),
    )


@pytest.fixture(scope="session")
def frames():
    return build


@pytest.fixture(scope="session")
def rallies():
    """Games in which the ball creeps up to a line, and is then passed. The action is its side."""
    games = []
    for number, wait in enumerate(np.random.default_rng(0).integers(20, 40, 20)):
        x = np.minimum(np.arange(wait + 16) - wait, 0) + 10
        game = build("a" * wait + "..." + "b" * 13, np.column_stack([x, 0 * x]))
        games.append(Game(game, np.where(x < 0, 1, 5), f"rally {number}"))
    return games
