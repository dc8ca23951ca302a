"""Real matches: a made-up one whose passes are known, and providers' samples where present."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from soccer_predictor import (
    Layout,
    Model,
    SoccerError,
    find_events,
    find_signals,
    read_games,
    read_match,
)
from soccer_predictor.commands._soccer import main
from soccer_predictor.predictor._scores import forecasts

SAMPLES = Path(__file__).parents[3] / "shared" / "data" / "tracking"
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="no tracking samples")
PLACES = {
    "home_1": (-48, 0),
    "home_2": (-10, 10),
    "home_3": (10, 10),
    "away_1": (48, 0),
    "away_2": (0, 10.5),
    "away_3": (10, -10),
}


def table(rate=25, seconds=8):
    """2 passes to 3 from 2 s to 3 s, close past an opponent. At 6 s they intercept."""
    time = np.arange(seconds * rate + 1) / rate
    columns = {"time": time, "ball_x": np.interp(time, [2, 3], [-10, 10])}
    columns["ball_y"] = np.interp(time, [5, 6], [10, -10])
    for name, (x, y) in PLACES.items():
        columns |= {f"{name}_x": float(x), f"{name}_y": float(y)}
    return pd.DataFrame(columns)


def moved(data, x=lambda x: x, y=lambda y: y):
    how = {"_x": x, "_y": y}
    return data.apply(lambda column: how.get(column.name[-2:], lambda same: same)(column))


@pytest.fixture
def read(tmp_path):
    def run(data, csv=None, **layout):
        data.to_csv(tmp_path / "match.csv", index=False, **(csv or {}))
        return read_match(tmp_path / "match.csv", layout=Layout(**layout))

    return run


def check(frames):
    events = find_events(frames)
    assert np.flatnonzero(events.passing).tolist() == list(range(21, 31))
    assert np.flatnonzero(events.intercepted).tolist() == [60]
    np.testing.assert_allclose(frames.ball[[0, 25]], [(-10, -10), (0, -10)], atol=1e-3)
    assert np.nanmin(frames.players[0, 0, :, 0]) == pytest.approx(-48)


@pytest.mark.parametrize("rate", [5, 10, 25, 30])
def test_any_frame_rate(read, rate):
    check(read(table(rate)).frames())
    check(read(table(rate).drop(columns="time"), rate=rate).frames())


def test_other_pitches_and_spellings(read):
    yards = moved(table(), lambda x: (x / 105 + 0.5) * 120, lambda y: (0.5 - y / 68) * 80)
    check(read(yards, pitch=(120, 80), origin="corner", y_down=True).frames())
    check(read(table().rename(columns=str.upper), {"sep": ";", "decimal": ","}).frames())


def test_the_change_of_ends(read):
    second = moved(table(), np.negative, np.negative)
    match = read(pd.concat([table().assign(period=1), second.assign(period=2)]))
    check(match.frames(1))
    check(match.frames(2))
    away = match.frames(2, away=True)
    assert np.nanmin(away.players[0, 0, :, 0]) == pytest.approx(-48)
    assert (away.team[[0, 70]].tolist(), find_events(away).received.sum()) == ([1, 0], 0)


def test_substitutes(read):
    data = table()
    for axis in "xy":
        data[f"home_12_{axis}"] = data[f"home_1_{axis}"].where(data.time > 4)
        data[f"home_1_{axis}"] = data[f"home_1_{axis}"].where(data.time <= 4)
    bench = {f"home_{n}_{axis}": float(n) for n in range(20, 28) for axis in "xy"}
    frames = read(data.assign(**bench, home_0_x=0.0, home_0_y=36.0)).frames()
    check(frames)
    assert (np.abs(frames.players[:, 0, :, 1]) < 34).all()


@pytest.mark.parametrize("absent", ["", "NA", "null", "#N/A", "0"])
def test_a_late_substitute_plays_however_his_absence_is_written(read, absent):
    data = table().assign(away_9_x=np.nan, away_9_y=np.nan)
    data.loc[data.time < 5, ["away_3_x", "away_3_y"]] = np.nan
    frames = read(data, {"na_rep": absent}).frames()
    check(frames)
    assert np.isfinite(frames.players[[0, 70], 1, :, 0]).sum(axis=1).tolist() == [2, 3]


def test_velocities_are_not_players(read):
    frames = read(table().assign(home_2_vel_x=0.5, home_2_vel_y=0.1)).frames()
    assert np.isfinite(frames.players[0, 0, :, 0]).sum() == 3


@pytest.mark.parametrize("stand_in", [(0, 0, -10), (-9999, -9999, np.nan)])
def test_a_ball_where_none_can_be_is_missing(read, stand_in):
    data = table().assign(ball_z=0.1)
    data.loc[data.time.between(2.3, 2.6), ["ball_x", "ball_y", "ball_z"]] = stand_in
    check(read(data).frames())


@pytest.mark.parametrize(
    ("name", "unit"), [("time", 1), ("Time [s]", 1), ("Time (ms)", 1000), ("frame_id", 25)]
)
def test_lost_rows_take_their_time_though_a_rate_is_given(read, name, unit):
    data = table().query("not 0.5 < time < 0.9")
    check(read(data.drop(columns="time").assign(**{name: data.time * unit}), rate=25).frames())


def test_a_short_gap_in_the_ball_is_bridged_and_a_long_one_stops_play(read):
    data = table()
    data.loc[data.time.between(2.3, 2.6), ["ball_x", "ball_y"]] = np.nan
    check(read(data).frames())
    data.loc[data.time.between(2.1, 2.9), ["ball_x", "ball_y"]] = np.nan
    match = read(data)
    assert not find_events(match.frames()).received.any()
    assert len({game.source for game in match.games()}) == 2


@pytest.mark.parametrize("name", ["in_play", "In Play", "ball_status", "ball_state"])
@pytest.mark.parametrize("words", [("alive", "dead"), ("Alive", "DEAD"), (True, False), (1, 0)])
def test_no_pass_crosses_a_stoppage(read, tmp_path, name, words):
    data = table()
    data[name] = np.where(data.time.between(2.4, 2.6), words[1], words[0])
    data.to_parquet(tmp_path / "match.parquet")
    on_change = data.assign(**{name: data[name].where(data[name] != data[name].shift())})
    only_stops = data.assign(**{name: data[name].where(data[name] == words[1])})
    for match in (
        *map(read, (data, on_change, only_stops)),
        read_match(tmp_path / "match.parquet"),
    ):
        assert np.flatnonzero(~match.frames().in_play).tolist() == [24, 25, 26]
        assert not find_events(match.frames()).received.any()


@pytest.mark.parametrize("name", ["home_9_x", "ball_z", "Period", "in_play", "frame"])
@pytest.mark.parametrize("form", ["csv", "tsv", "parquet", "npz"])
def test_a_column_of_unknown_words_is_refused_and_not_dropped(tmp_path, name, form):
    data, path = table().assign(**{name: "bench", "note": "text"}), tmp_path / f"match.{form}"
    if name == "home_9_x":
        data["home_9_y"] = "bench"
    if form == "npz":
        np.savez(path, **{key: column.tolist() for key, column in data.items()})
    elif form == "parquet":
        data.to_parquet(path)
    else:
        options = {"sep": "\t", "encoding": "utf-16"} if form == "tsv" else {}
        data.to_csv(path, index=False, **options)
    with pytest.raises(SoccerError, match=name):
        read_match(path, layout=Layout(rate=25))


def test_teams_are_found_by_the_ball_the_kick_off_and_elimination(read):
    """Ids below 11 are of the team on the left, and so is 22, who comes on for 0."""
    x = np.r_[np.linspace(-50, -5, 10), 0.5, np.linspace(5, 50, 11), -30]
    places = np.column_stack([x, np.r_[np.tile([-20, 20], 5), 0, np.tile([-9, 9], 6)]])
    holders = np.repeat([10, 9, 8, 7, 11, 12, 13], 10)
    data = pd.DataFrame(places[holders], columns=["ball_x", "ball_y"])
    data["ball_owning_team_id"] = np.where(holders < 11, "Z", "A")
    for n, place in enumerate(places):
        there = {0: data.index < 30, 22: data.index >= 30}.get(n, True)
        data[f"{n}_x"], data[f"{n}_y"] = (np.where(there, metres, np.nan) for metres in place)
    home = read(data, rate=10).frames().players[[0, -1], 0, :, 0]
    np.testing.assert_allclose(np.sort(home), [x[:11], np.sort(x[[*range(1, 11), 22]])], atol=1e-4)
    with pytest.raises(SoccerError, match="Somebody is missing"):
        read(data, rate=10, home=tuple(map(str, range(10))))


def test_a_rate_that_the_clock_contradicts_is_refused(read):
    with pytest.raises(SoccerError, match=r"advances by 0\.1 a row, which does not fit --rate 25"):
        read(table(10), rate=25)


def test_no_forecast_rests_on_a_later_frame(read):
    """Who has a real ball is judged with hindsight, and the image shows who has it."""
    model, flies_on = Model.untrained("trail"), table()
    flies_on["ball_x"] = np.interp(flies_on.time, [2, 4], [-10, 30])
    stopped, missed = (forecasts(model, read(d).games()[:1]).now for d in (table(), flies_on))
    np.testing.assert_allclose(stopped[:31], missed[:31], atol=1e-7, rtol=0)
    assert np.abs(stopped[35] - missed[35]) > 1e-6


def both_halves():
    first = table(5, 120)
    return pd.concat([first, moved(first, np.negative).assign(time=first.time + 121)])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (table().drop(columns=["ball_x", "ball_y"]), "without the ball"),
        (table().assign(ball_x=np.nan, ball_y=np.nan), "never gives the ball's position"),
        (table().drop(columns="home_2_y"), "named home_2_y"),
        (table().drop(columns="time"), "--rate"),
        (table().filter(regex="time|ball|home"), "both teams"),
        (pd.concat([table(), table()]), "does not rise after sample 201"),
        (
            table().assign(ball_status="out"),
            "line 2: column 'ball_status' holds 'out', which is not alive or dead",
        ),
        (table().assign(time="00:01.5"), "line 2: column 'time' holds '00:01.5'"),
        (table().assign(in_play=2), "sample 1 says 2"),
        (table().assign(ball_z=11.0), "has to be in metres"),
        (both_halves(), "change ends"),
        (table().assign(time=table().time * 1e4), "in seconds"),
        (table().assign(time=table().time * 1e3), "a sample every 40 s"),
        (moved(table(), lambda x: x + 52.5), "does not fit a pitch"),
        (moved(table(), lambda x: x / 105, lambda y: y / 68), "does not fit a pitch"),
    ],
)
def test_refusals_name_the_file_and_write_nothing(tmp_path, capsys, data, message):
    data.to_csv(tmp_path / "match.csv", index=False)
    with pytest.raises(SystemExit, match="2"):
        main(["import", str(tmp_path / "match.csv"), "--to", str(tmp_path / "games")])
    error = capsys.readouterr().err
    assert message in error
    assert "match.csv" in error
    assert not (tmp_path / "games").exists()


def test_a_match_is_imported_once_under_any_name(tmp_path):
    for name in ("a.csv", "b.csv"):
        table().to_csv(tmp_path / name, index=False)
        main(["import", str(tmp_path / name), "--to", str(tmp_path / "games")])
    home, _ = read_games(tmp_path / "games")
    check(home.frames)


def test_metricas_format_gives_what_the_plain_table_does(tmp_path):
    data = moved(table(), lambda x: x / 105 + 0.5, lambda y: y / 68 + 0.5)
    for side in ("home", "away"):
        names = [name for name in PLACES if name.startswith(side)]
        numbers = [name[-1] for name in names]
        header = [
            ",,," + f"{side.title()},," * 3 + ",",
            ",,," + "".join(f"{n},," for n in numbers) + ",",
            "Period,Frame,Time [s]," + "".join(f"Player{n},," for n in numbers) + "Ball,",
        ]
        body = data[["time", *(f"{n}_{axis}" for n in (*names, "ball") for axis in "xy")]]
        rows = [",".join(map(str, [1, n + 1, *row])) for n, row in enumerate(body.to_numpy())]
        (tmp_path / side).write_text("\n".join(header + rows))
    check(read_match(tmp_path / "home", tmp_path / "away", provider="metrica").frames())
    with pytest.raises(SoccerError, match="kloppy can't read these as sportec's"):
        read_match(tmp_path / "home", tmp_path / "away", provider="sportec")


@needs_samples
@pytest.mark.parametrize(
    ("provider", "files", "ball"),
    [
        ("metrica", ("metrica_home.csv", "metrica_away.csv"), (4.8, 7.7)),
        ("metrica-epts", ("epts_metrica_metadata.xml", "epts_metrica_tracking.txt"), (3.0, 14.1)),
        ("skillcorner", ("skillcorner_meta_data.json", "skillcorner_v3_raw_data.jsonl"), (0, 0.3)),
        ("sportec", ("sportec_meta.xml", "sportec_positional.xml"), (2.8, 0.3)),
    ],
)
def test_providers_samples(provider, files, ball):
    match = read_match(*(SAMPLES / "formats" / name for name in files), provider=provider)
    assert list(match.periods) == [1, 2]
    assert np.abs(match.frames().ball[0]) == pytest.approx(ball, abs=0.06)


@needs_samples
def test_found_passes_agree_with_a_real_matchs_event_data():
    layout = Layout(rate=25, pitch=(104.9, 67.8))
    match = read_match(SAMPLES / "match" / "tracking_data.parquet", layout=layout)
    logged = pd.read_parquet(SAMPLES / "match" / "pass_events.parquet").query("outcome == True")
    # The log's clock runs about 2.5 s ahead of the frames.
    clock = logged.datetime.dt
    logged["time"] = 60 * clock.minute + clock.second + clock.microsecond / 1e6 - 2.5
    for side in ("home", "away"):
        flight = find_events(match.frames(away=side == "away")).flight
        kicks = (np.flatnonzero(flight) - flight[flight > 0]) / 10
        times = logged.query("team_side == @side and time < 360").time.to_numpy()
        close = np.abs(kicks[:, None] - times) < 1.5
        assert min(close.any(axis=0).mean(), close.any(axis=1).mean()) > 0.8


@needs_samples
def test_the_teams_of_a_real_match_are_found_from_its_play(tmp_path):
    """Three forwards stand on the line at the kick-off, and hardly have the ball in six minutes."""
    data = pd.read_parquet(SAMPLES / "match" / "tracking_data.parquet")
    data["ball_owning_team_id"] = data.team_possession.map({"home": 9, "away": 8})

    def read(table, prefix=""):
        renamed = table.rename(columns=lambda n: prefix + n if n[:4] in ("home", "away") else n)
        renamed.to_parquet(path := tmp_path / "match.parquet")
        return find_signals(read_match(path, layout=Layout(rate=25)).frames())

    with pytest.raises(SoccerError, match=r"team of idaway_11 idaway_6 idhome_11\."):
        read(data, "id")
    others = data.drop(columns=data.filter(regex="_11_|away_6_").columns)
    np.testing.assert_equal(read(others, "id"), read(others))


def test_a_match_is_known_again_under_another_pitch(tmp_path, capsys):
    """Or else its training spells would come back as held-out ones."""
    table().to_csv(path := tmp_path / "match.csv", index=False)
    command = ["import", str(path), "--to", str(tmp_path / "games")]
    main(command)
    with pytest.raises(SystemExit):
        main([*command, "--pitch", "104", "67"])
    assert "holds this match already" in capsys.readouterr().err
    other = read_match(path, layout=Layout(pitch=(104, 67), y_down=True)).games()
    assert [game.source for game in read_games(tmp_path / "games")] == [g.source for g in other]
