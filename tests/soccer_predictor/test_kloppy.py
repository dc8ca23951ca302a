"""One made-up match as kloppy holds it, in each provider's conventions."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from kloppy import domain

from soccer_predictor import Layout, SoccerError, find_events, from_kloppy, read_match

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
    frames = (data if hasattr(data, "periods") else from_kloppy(data)).frames()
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


def long(data):
    """A row for the ball and for each player at each moment."""
    wide = data.to_df()
    moment = wide[["period_id", "timestamp", "frame_id", "ball_state", "ball_owning_team_id"]]
    teams = {"ball": "ball"} | {p.player_id: p.team.team_id for p in data.frames[0].players_data}
    rows = [
        moment.assign(team_id=team, player_id=who, **{a: wide.get(f"{who}_{a}") for a in "xyzds"})
        for who, team in teams.items()
    ]
    return pd.concat(rows).sort_values("frame_id", kind="stable")


def with_ids(table):
    """As most providers name players and teams."""
    ids = {f"{side}{n}": f"DFL-{3 * n + (side == 'home')}" for side in PLACES for n in range(3)}
    columns = {f"{old}_{a}": f"{new}_{a}" for old, new in ids.items() for a in "xyds"}
    return table.rename(columns=columns).replace(ids | {"home": "77", "away": "12"})


@pytest.fixture(params=["csv", "parquet"])
def saved(request, tmp_path):
    def read(table, **layout):
        getattr(table, f"to_{request.param}")(path := tmp_path / f"match.{request.param}")
        return read_match(path, layout=Layout(**layout))

    return read


@pytest.mark.parametrize("shape", [domain.TrackingDataset.to_df, long])
@pytest.mark.parametrize("system", ["kloppy", "secondspectrum"])
@pytest.mark.parametrize("name", ["HOME_AWAY", "AWAY_HOME", "BALL_OWNING_TEAM"])
def test_kloppys_tables_are_read_as_they_are(saved, shape, system, name):
    check(saved(shape(dataset().transform(to_coordinate_system=system, to_orientation=name))))


@pytest.mark.parametrize("shape", [domain.TrackingDataset.to_df, long])
def test_a_table_stops_play_where_the_provider_does(saved, shape):
    table = shape(dataset(dead=np.flatnonzero(FLIGHT)))
    assert not find_events(saved(table).frames()).received.any()
    # As kloppy writes SkillCorner's.
    table["ball_owning_team_id"] = table.ball_owning_team_id.where(table.ball_state == "alive")
    check(saved(table))


def test_a_long_table_in_any_order_has_the_team_on_the_left_at_home(saved):
    table = with_ids(long(dataset())).sample(frac=1, random_state=0)
    check(saved(table))
    check(saved(table, rate=25))
    assert saved(table, home=("12",)).frames().team[0] == 1
    with pytest.raises(SoccerError, match="which are 12 and 77"):
        saved(table, home=("13",))


def test_players_whose_team_the_play_does_not_show_are_asked_about(saved):
    table = with_ids(dataset().to_df())
    with pytest.raises(SoccerError, match=r"team of dfl_0 dfl_1 dfl_3\. .* --home"):
        saved(table)
    with pytest.raises(SoccerError, match="do not say who plays for which team"):
        saved(table.drop(columns="ball_owning_team_id"))
    with pytest.raises(SoccerError, match="'DFL-9', who is not one"):
        saved(table, home=("DFL-1", "DFL-9"))
    check(saved(table, home=("DFL-1", "DFL-4", "DFL-7")))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.query("player_id != 'ball'"), "no player_id is 'ball'"),
        (lambda t: pd.concat([t, t.tail(1)]), "sample 1408 gives 'away2' a second place"),
        (lambda t: t.drop(columns="team_id"), "needs the columns team_id"),
        (lambda t: t.assign(team_id=t.team_id.mask(t.player_id == "away1", "referee")), "referee"),
        (lambda t: t.assign(player_id=t.player_id + t.frame_id.astype(str)), "the limit is 200"),
    ],
)
def test_a_long_table_that_is_no_match_is_refused(saved, spoil, message):
    with pytest.raises(SoccerError, match=message):
        saved(spoil(long(dataset())))
