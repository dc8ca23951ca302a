"""Real matches: a made-up one whose passes are known, and providers' samples where present."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from soccer_predictor import Layout, SoccerError, find_events, read_games, read_match
from soccer_predictor.commands._soccer import main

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


def test_a_short_gap_in_the_ball_is_bridged_and_a_long_one_stops_play(read):
    data = table()
    data.loc[data.time.between(2.3, 2.6), ["ball_x", "ball_y"]] = np.nan
    check(read(data).frames())
    data.loc[data.time.between(2.1, 2.9), ["ball_x", "ball_y"]] = np.nan
    match = read(data)
    assert not find_events(match.frames()).received.any()
    assert len({game.source for game in match.games()}) == 2


def test_no_pass_crosses_a_stoppage(read, tmp_path):
    data = table()
    alive = ~data.time.between(2.4, 2.6)
    assert not find_events(read(data.assign(in_play=alive)).frames()).received.any()
    data["ball_status"] = np.where(alive, "alive", "dead")
    data.to_parquet(tmp_path / "match.parquet")
    for match in (read(data), read_match(tmp_path / "match.parquet")):
        assert not find_events(match.frames()).received.any()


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
        (both_halves(), "change ends"),
        (table().assign(time=table().time * 1e4), "in seconds"),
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
