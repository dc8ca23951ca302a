"""A task as goals: which follow which, what guards them, and when they are due."""

import numpy as np
import pytest

import twtl

NOT_NOW = np.inf


def after(text, word=""):
    """The goals after a word, in which a letter lists the propositions that hold."""
    phi = twtl.parse(text, "eager")
    progress = twtl.Progress(phi)
    for letter in word.split():
        progress.update({name: np.array([name in letter]) for name in phi.signals})
    return progress


@pytest.mark.parametrize(
    ("text", "following"),
    [
        ("[a]^[0,3] then [b]^[0,3] then [c]^[0,3]", {"a": "b", "b": "c", "c": ""}),
        ("([a]^[0,3] | [b]^[0,3]) then [c]^[0,3]", {"a": "c", "b": "c", "c": ""}),
        ("[a]^[0,3] then ([b]^[0,3] | [c]^[0,3])", {"a": "bc", "b": "", "c": ""}),
        ("([a]^[0,3] & [b]^[0,3]) then [c]^[0,3]", {"a": "bc", "b": "ac", "c": ""}),
        ("always ([a]^[0,3] & [b]^[0,3])", {"a": "b", "b": "a"}),
        ("[a]^[0,3] & H^3 !h & ![b]^[0,3]", {"a": ""}),
        ("always !h", {}),
    ],
)
def test_what_may_follow_each_goal(text, following):
    goals = after(text).goals
    names = np.array([name[-1] for name in goals.names], str)
    found = {name: "".join(names[row]) for name, row in zip(names, goals.following, strict=True)}
    assert found == following


@pytest.mark.parametrize(
    ("text", "word", "deadlines"),
    [
        ("[a]^[0,5] then [H^1 b]^[0,3]", "", [5, NOT_NOW]),
        ("[a]^[0,5] then [H^1 b]^[0,3]", "- a", [NOT_NOW, 5]),
        ("[a]^[0,5] then [H^1 b]^[0,3]", "- a b -", [NOT_NOW, 5]),
        ("[a]^[0,5] then [H^1 b]^[0,3]", "- a b b", [NOT_NOW, NOT_NOW]),
        ("([a]^[0,1] | [b]^[0,4]) then [c]^[0,3]", "- -", [NOT_NOW, 4, NOT_NOW]),
        ("([a]^[0,1] | [b]^[0,4]) then [c]^[0,3]", "a", [NOT_NOW, NOT_NOW, 4]),
        ("([a]^[0,6] & [b]^[0,4]) then [c]^[0,3]", "b", [6, NOT_NOW, NOT_NOW]),
        ("always ([a]^[0,5] & [b]^[0,5])", "- a -", [7, 5]),
    ],
)
def test_when_each_goal_is_due(text, word, deadlines):
    assert after(text, word).goals.deadlines.tolist() == [deadlines]


@pytest.mark.parametrize(
    ("letter", "guarded"),
    [("-", [1, 1, 1]), ("g", [0, 1, 1]), ("h", [0, 0, 1]), ("k", [0, 0, 0])],
)
def test_a_goal_has_the_guards_around_it(letter, guarded):
    text = "((([!g until a]^[0,3] then [b]^[0,3]) while !h) then [c]^[0,3]) & H^11 !k"
    assert after(text, letter).goals.guarded.tolist() == [guarded]


def test_a_later_goal_is_seen_at_once_and_a_reset_leaves_it():
    progress = twtl.Progress(twtl.parse("[x > 2]^[0,5] then [H^3 x < 0]^[0,9]"), 2, [2, 1])
    progress.update({"x": np.array([-1.0, 1.0])})
    progress.reset()
    goals = progress.goals
    assert goals.lengths.tolist() == [1, 4]
    assert goals.reached.tolist() == [[False, True], [False, False]]
    assert goals.gaps.tolist() == [[1.5, 0], [0.5, 1]]


def test_a_run_counts_the_samples_for_which_a_goal_has_been_reached():
    progress, runs = twtl.Progress(twtl.parse("[a]^[0,9] then [H^3 b]^[0,9]")), []
    for b in (True, True, False, True):
        progress.update({"a": np.array([False]), "b": np.array([b])})
        runs += progress.goals.runs.tolist()
    assert runs == [[0, 1], [0, 2], [0, 0], [0, 1]]
