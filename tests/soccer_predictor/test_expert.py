"""Passing lanes, and the script that reads them."""

from dataclasses import replace

import numpy as np
import pytest

import soccer_predictor as soccer
from soccer_predictor.game._frames import IDLE, SHORT_PASS, SHOT, SPRINT, STOP
from soccer_predictor.game._lanes import lane_rows, lanes

LEFT, UP, RIGHT = 1, 3, 5


@pytest.fixture
def scene(frames):
    """We are at the centre spot, with a mate 12 m behind and another 8 m ahead."""

    def build(script, rival=(4, 1), ball=(0, 0), heading=0):
        game = frames(script, [ball] * len(script))
        game.players[:, 0, :3], game.players[:, 1, 0] = [(0, 0), (-12, 0), (8, 0)], rival
        return replace(game, active=game.players[:, 0, 0], heading=game.heading + heading)

    return build


def test_lanes_by_hand(scene):
    table = np.stack(lanes(scene("a")), axis=2)[0]
    # The rival stands 1 m off the middle of the pass ahead, where he covers 2.5 m.
    assert table[RIGHT - 1] == pytest.approx([8, 1, 0, 0.2, 0.4, np.hypot(4, 1)])
    assert table[LEFT - 1] == pytest.approx([12, -1, 0, 0.2, 2, 15])
    # At the same angle from both, the nearer is picked.
    assert table[UP - 1, :3] == pytest.approx([8, 1, np.pi / 2])


def test_the_state_repeats_the_held_lane_and_is_finite_with_nobody_to_pass_to(scene):
    held, none = (lane_rows(scene("a", heading=h)).reshape(6, 9) for h in (RIGHT, 0))
    np.testing.assert_array_equal(held[:, 8], held[:, RIGHT - 1])
    assert not none[:, 8].any()
    alone = scene("a")
    alone.players[:, 0, 1:] = np.nan
    assert np.isfinite(lane_rows(alone)).all()


@pytest.mark.parametrize(
    ("script", "changes", "action"),
    [
        ("a", {}, LEFT),
        ("a", {"rival": (-8, 0)}, RIGHT),
        (".", {"ball": (0, -6), "rival": (20, 0), "heading": LEFT}, IDLE),
        ("x", {"ball": (4, 1)}, LEFT),
        (".", {"ball": (10, 0), "rival": (15, 0)}, STOP),
    ],
)
def test_the_match_script(scene, script, changes, action):
    assert soccer.expert(scene(script, **changes), "11v11").tolist() == [action]


def test_the_match_script_taps_the_button_and_does_not_hold_it(scene):
    actions = soccer.expert(scene("a" * 500, heading=LEFT), "11v11", np.random.default_rng(0))
    assert set(actions) == {IDLE, SHORT_PASS}
    assert np.mean(actions == SHORT_PASS) == pytest.approx(0.4, abs=0.07)


@pytest.mark.parametrize(
    ("place", "rival", "heading", "action"),
    [
        ((0, 0), (4, 1), 0, LEFT),  # blocked, so he turns to the free team-mate
        ((0, 0), (4, 1), LEFT, SHORT_PASS),
        ((0, 0), (4, 5), LEFT, RIGHT),
        ((0, 0), (4, 5), RIGHT, SPRINT),
        ((40, 0), (4, 1), RIGHT, SHOT),
        ((40, 12), (4, 1), LEFT, SHORT_PASS),  # too wide to shoot
    ],
)
def test_the_attacking_script(scene, place, rival, heading, action):
    game = scene("a", rival, place, heading)
    game.players[:] += place
    assert soccer.expert(game, "attack").tolist() == [action]


def test_an_unknown_scenario_is_refused(scene):
    with pytest.raises(soccer.SoccerError, match="academy or 11v11"):
        soccer.expert(scene("a"), "5v5")
