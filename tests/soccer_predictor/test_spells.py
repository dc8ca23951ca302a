"""A game's signals, and the search for spells, on hand-built games."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import soccer_predictor as soccer
import twtl
from soccer_predictor import SoccerError, find_signals, find_spells
from soccer_predictor.commands._soccer import main

MOVE = "[received then next then next then entry]^[0,15s] while ours"
PARTS = {"next": "[received]^[0,15s]", "entry": "[in_box & !prev(in_box)]^[0,15s]"}
PLAYERS = {
    "home_1": (-48, 0),
    "home_2": (0, 0),
    "home_3": (10, 15),
    "home_4": (20, 0),
    "home_5": (30, 15),
    "away_1": (50, 0),
    "away_2": (25, -15),
}
BOX = (40, 15)


def attack(*stops):
    """The ball waits at each (place, seconds), and takes a second to get to the next."""
    times, places, now = [], [], 0
    for place, seconds in stops:
        times, now = [*times, now, now + seconds], now + seconds + 1
        places += [PLAYERS.get(place, place)] * 2
    time = np.arange(25 * times[-1] + 1) / 25
    spots = {"ball": [np.interp(time, times, axis) for axis in np.transpose(places)]} | PLAYERS
    columns = {f"{who}_{a}": v for who, xy in spots.items() for a, v in zip("xy", xy, strict=True)}
    return pd.DataFrame({"time": time} | columns)


def move(wait=1, third="home_5", end=BOX):
    """Receptions at 2 s, 4 s and 5 + `wait` s. 1.6 s after that, the ball is at the box's edge."""
    return attack(("home_2", 1), ("home_3", 1), ("home_4", wait), (third, 1), (end, 1))


@pytest.fixture
def saved(tmp_path):
    def save(*halves):
        match = pd.concat(half.assign(period=n) for n, half in enumerate(halves, 1))
        match.to_csv(tmp_path / "match.csv", index=False)
        return str(tmp_path / "match.csv")

    return save


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (move(), [(2.0, 7.6)]),
        (move(wait=10.4), [(2.0, 17.0)]),
        (move(wait=10.6), []),  # too slow
        (move(third="away_2"), []),  # intercepted
        (move(third="home_4"), []),  # two passes
        (move(end=(40, 25)), []),  # wide of the box
        (move().assign(in_play=lambda t: ~t.time.between(4.3, 4.6)), []),  # play stops
    ],
)
def test_three_passes_and_then_the_box(saved, table, expected):
    match = soccer.read_match(saved(table))
    assert [(s.start, s.end) for s in find_spells(match.frames(), MOVE, PARTS)] == expected
    assert not find_spells(match.frames(away=True), MOVE, PARTS)


def test_the_command_searches_both_teams_and_halves_and_draws_them(saved, tmp_path, capsys):
    other = {"home": "away", "away": "home"}
    swapped = move().rename(columns=lambda name: other.get(name[:4], name[:4]) + name[4:])
    command = ["spells", MOVE, saved(move(), swapped), "--draw", str(tmp_path / "spells")]
    command += [word for part in PARTS.items() for word in ("--define", "=".join(part))]
    main([*command, "--json"])
    assert json.loads(capsys.readouterr().out)["spells"] == [
        {"period": 1, "start": 2.0, "end": 7.6, "team": "home"},
        {"period": 2, "start": 2.0, "end": 7.6, "team": "away"},
    ]
    home, away = (
        np.asarray(Image.open(tmp_path / "spells" / f"{name}-0002.0.png"))
        for name in ("home-1", "away-2")
    )
    np.testing.assert_array_equal(home, away)
    # The middle of the first pass, at 5 m and 7.5 m, is on the drawn path.
    assert (home[169:174, 313:318] == (60, 220, 60)).all(axis=2).any()
    with pytest.raises(SystemExit, match="2"):
        main(command)
    assert "never overwritten" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["signals.csv", "signals.parquet"])
def test_twtl_checks_the_table_of_a_match(saved, tmp_path, name):
    untracked = move()
    untracked.loc[untracked.time < 0.8, ["ball_x", "ball_y"]] = np.nan
    main(["table", saved(untracked, move()), "--out", str(path := tmp_path / name)])
    table = twtl.read_table(path)
    assert table["time_s"][table["received"]] == pytest.approx([2, 4, 6, 11.1, 13.1, 15.1])
    assert table["into_period"][table["received"]] == pytest.approx([2, 4, 6] * 2)
    assert [table[name][20] for name in ("ball_x", "ball_y", "our_distance")] == [10, 15, 0]
    assert table["goal_distance"][40] == 32.5
    assert table["their_distance"][40] == pytest.approx(np.hypot(5, 15), abs=0.01)
    assert "goal" not in table
    assert twtl.check_log("[ball_x > 36]^[0,7.7s]", path).satisfied is True
    assert twtl.check_log("[in_box]^[0,7.5s]", path).satisfied is False


@pytest.mark.parametrize(
    ("script", "expected"),
    [("..a.b.x.a", "ooooootto"), ("a.##x", "oo--t"), ("a.G##x", "ooo--t"), ("a.C#a", "oot-o")],
)
def test_possession(frames, script, expected):
    trace = find_signals(frames(script))
    assert "".join(np.select([trace["ours"], trace["theirs"]], list("ot"), "-")) == expected


@pytest.mark.parametrize(
    "text",
    [
        "([received]^[0,3] then [received]^[0,4]) while ours",
        "theirs & prev(ours) & !prev(prev(theirs))",
        "[H^1 theirs]^[1,4] * ![lost]^[0,2]",
        "[H^2 ball_x >= 0]^[0,3] & in_play",
    ],
)
@settings(derandomize=True, max_examples=15, deadline=None)
@given(script=st.text("abx..#", min_size=1, max_size=25))
def test_the_search_agrees_with_a_monitor_at_every_start(frames, text, script):
    game, formula = frames(script), twtl.parse(text)
    trace, free, expected = find_signals(game), 0, []
    # The past is given as signals of its own, so that a slice of the trace is enough.
    plain = twtl.parse(text.replace("prev(ours)", "A").replace("prev(prev(theirs))", "B"))
    for name, source, lag in (("A", "ours", 1), ("B", "theirs", 2)):
        trace[name] = trace[source][np.maximum(np.arange(len(game)) - lag, 0)]
    for last in range(len(game)):
        for first in range(last, free - 1, -1):
            if plain.bounds({k: v[first : last + 1] for k, v in trace.items()}).verdict:
                expected, free = [*expected, (first, last)], last + 1
                break
    assert find_spells(game, formula) == expected


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("[goal]^[0,5s]", "does not give the score"),
        ("[pass]^[0,5s]", "no signal 'pass'. It has received"),
        ("always ours", "has no end"),
        ("[lost]^[0,11min]", "the limit is 600"),
        ("[lost]^[0,0.25s]", "not a whole number of periods"),
    ],
)
def test_a_search_that_has_no_answer_is_refused(saved, formula, message):
    with pytest.raises(SoccerError, match=f"(?i){message}"):
        find_spells(soccer.read_match(saved(move())).frames(), formula)


def test_a_stored_game_has_goals_only_if_it_is_the_engines(frames, tmp_path, capsys):
    game = soccer.Game(frames("a.b..G"), np.zeros(6, int), "academy 0 0")
    soccer.write_game(tmp_path / "engine.safetensors", game)
    soccer.write_game(tmp_path / "real.safetensors", replace(game, source="match 00"))
    main(["spells", "received then [goal]^[0,5]", str(tmp_path / "engine.safetensors")])
    assert capsys.readouterr().out == "home, period 1, 0.2 s to 0.5 s\n"
    assert "goal" not in find_signals(soccer.read_games(tmp_path / "real.safetensors")[0].frames)
