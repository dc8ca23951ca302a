"""One made-up match as kloppy holds it, in each provider's conventions."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from kloppy import domain

from soccer_predictor import SoccerError, find_events, from_kloppy

PLACES = {"home": [(-48, 0), (-40, 20), (-20, 20)], "away": [(48, 0), (0, -10), (-20, 0)]}
TIMES = np.arange(201) / 25
FLIGHT = (TIMES > 2.3) & (TIMES < 2.7)


def dataset(provider="second_spectrum", untracked=(), dead=()):
    """A pass on the ground from 2 s to 3 s. The next, from 5 s to 6 s, goes to an opponent."""
    teams = [domain.Team(side, side, domain.Ground(side)) for side in PLACES]
    players = {
        domain.Player(f"{team}{n}", team, n): domain.PlayerData(domain.Point(*place))
        for team in teams
        for n, place in enumerate(PLACES[team.name])
    }
    period = domain.Period(1, timedelta(0), timedelta(seconds=8))
    frames = []
    for n, time in enumerate(TIMES):
        ball = np.interp(time, [2, 3], [-40, -20]), np.interp(time, [5, 6], [20, 0]), 0.3
        frame = domain.Frame(
            frame_id=n,
            period=period,
            timestamp=timedelta(seconds=time),
            ball_owning_team=teams[int(time >= 2.5 and not 3 <= time < 6)],
            ball_state=domain.BallState("dead" if n in dead else "alive"),
            ball_coordinates=domain.Point3D(*((0, 0, -10) if n in untracked else ball)),
            players_data=players,
            other_data={},
            statistics=[],
        )
        frames.append(frame)
    system = domain.SecondSpectrumCoordinateSystem(pitch_length=105, pitch_width=68)
    metadata = domain.Metadata(
        periods=[period],
        teams=teams,
        coordinate_system=system,
        pitch_dimensions=system.pitch_dimensions,
        orientation=domain.Orientation.HOME_AWAY,
        flags=domain.DatasetFlag.BALL_OWNING_TEAM | domain.DatasetFlag.BALL_STATE,
        provider=domain.Provider(provider),
    )
    return domain.TrackingDataset(records=frames, metadata=metadata)


def check(data):
    frames = from_kloppy(data).frames()
    events = find_events(frames)
    assert np.flatnonzero(events.passing).tolist() == list(range(21, 31))
    assert np.flatnonzero(events.intercepted).tolist() == [60]
    expected = [(-40, -20), (-30, -20), (-20, 0)]
    np.testing.assert_allclose(frames.ball[[0, 25, 70]], expected, atol=0.02)


@pytest.mark.parametrize("system", ["kloppy", "tracab", "opta", "statsbomb", "wyscout", "sportvu"])
def test_every_coordinate_system_gives_the_same_passes(system):
    check(dataset().transform(to_coordinate_system=system))


@pytest.mark.parametrize("name", ["BALL_OWNING_TEAM", "ACTION_EXECUTING_TEAM", "AWAY_HOME"])
def test_every_orientation_gives_the_same_passes(name):
    check(dataset().transform(to_orientation=name))


def test_a_pitch_that_turns_with_an_unknown_owner_is_refused():
    data = dataset().transform(to_orientation="BALL_OWNING_TEAM")
    data.records[9] = replace(data.records[9], ball_owning_team=None)
    with pytest.raises(SoccerError, match="turned by who has the ball"):
        from_kloppy(data)


@pytest.mark.parametrize("system", ["kloppy", "tracab"])
def test_second_spectrums_untracked_ball_is_missing(system):
    check(dataset(untracked=np.flatnonzero(FLIGHT)).transform(to_coordinate_system=system))
    frames = from_kloppy(dataset(untracked=range(90, 115))).frames()
    assert np.isnan(frames.ball[40]).all() and not frames.in_play[40]


def test_skillcorners_dead_ball_is_in_play_and_another_providers_is_not():
    check(dataset("skillcorner", dead=np.flatnonzero(FLIGHT)))
    frames = from_kloppy(dataset(dead=np.flatnonzero(FLIGHT))).frames()
    assert not find_events(frames).received.any()
