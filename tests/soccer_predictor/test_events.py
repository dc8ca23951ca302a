"""The pass detector and the labels, on hand-built sequences."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import appo
from soccer_predictor import Frames, find_events, find_signals, pass_labels
from soccer_predictor.game._events import EventFinder


def shown(events):
    marks = (events.goal, events.intercepted, events.lost, events.received, events.passing)
    return "".join(np.select(marks, list("GILRp"), "-"))


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("aa...bb", "--pppR-"),
        ("ab", "-R"),
        ("a..b..a", "-ppRppR"),
        ("a..a..a", "-------"),  # dribbling
        ("a.a..b", "---ppR"),  # the kick is the last touch
        ("a..x..b", "---I---"),
        ("a..y", "---I"),
        ("a.##b", "-----"),  # our throw-in
        ("a.##x", "----L"),  # theirs
        ("##a.b", "---pR"),
        ("x..y", "----"),
        ("a..G##x", "---G---"),
        ("a..C##a", "---L---"),  # an own goal
        ("a.C##x", "--L---"),
        ("a.x.C##a", "--I-----"),
        ("a....", "-----"),
        ("..b", "---"),
    ],
)
def test_events(frames, script, expected):
    assert shown(find_events(frames(script))) == expected


def test_a_goal_against_us_is_seen_once(frames):
    assert np.flatnonzero(find_events(frames("x.C#aG#xC")).conceded).tolist() == [2, 8]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text("abx..#", min_size=1, max_size=30))
def test_receptions_agree_with_a_regular_expression(frames, script):
    found = re.finditer(r"(?=(a\.*b|b\.*a))", script)
    expected = {match.end(1) - 1: len(match[1]) - 1 for match in found}
    flight = find_events(frames(script)).flight
    assert {t: flight[t] for t in np.flatnonzero(flight)} == expected


def test_no_pass_crosses_a_reset_or_goes_between_games(frames):
    games, spotter = [frames("a.b"), frames("a.b"), frames("b.b")], EventFinder(3)
    for t in range(3):
        events = spotter.update(Frames.join([game[t : t + 1] for game in games]))
        spotter.reset(np.array([False, t == 1, False]))
    assert events.flight.tolist() == [2, 0, 0]


def test_labels_look_ahead_and_satisfy_eq_32(frames):
    labels = pass_labels(frames("a" * 25 + "..b" + "bb"))
    assert np.flatnonzero(labels[10]).tolist() == [15, 16, 17]
    assert np.flatnonzero(labels[26]).tolist() == [0, 1]
    task = appo.load_task("soccer-academy")
    satisfied = task.parse(task.forecast).satisfied({"pass": labels.astype(float)})
    assert np.flatnonzero(satisfied).tolist() == list(range(7, 26))


@pytest.mark.parametrize("name", ["soccer-attack", "soccer-academy", "soccer-11v11"])
def test_the_tasks_forecast_is_as_long_as_the_labels(frames, name):
    task = appo.load_task(name)
    assert task.parse(task.forecast).horizon + 1 == pass_labels(frames("a")).shape[1]


@pytest.mark.parametrize(
    ("script", "met"),
    [
        ("a..b..c..G", True),
        ("a..b..G", False),
        ("a..b..c.x.G", False),
        ("a..b##b.c.G", False),
        ("a..b" + "." * 30 + "c.G", True),
        ("a..b" + "." * 31 + "c.G", False),
        ("a.b.c" + "." * 101 + "G", False),
    ],
)
def test_the_attack_is_two_quick_passes_and_then_a_goal(frames, script, met):
    task = appo.load_task("soccer-attack")
    assert task.parse(task.formula).satisfied(find_signals(frames(script))) == met
    assert (task.env_reward, set(task.settings)) == (0, {"steps", "envs"})
