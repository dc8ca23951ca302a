"""A learner's view of progress: worked examples, and agreement with the monitor."""

import numpy as np
import pytest
from cases import samples, word
from hypothesis import given, settings
from hypothesis import strategies as st

import twtl
from twtl.strategies import formulas

quick = settings(derandomize=True, max_examples=60, deadline=None)


def follow(text, word, semantics="window"):
    """The progress after each letter, where a letter lists the propositions that hold."""
    phi = twtl.parse(text, semantics)
    progress = twtl.Progress(phi)
    for letter in word.split():
        progress.update({name: np.array([name in letter]) for name in phi.signals})
        yield progress


def feature(progress, name):
    return progress.features[0, progress.feature_names.index(name)]


@pytest.mark.parametrize(
    ("semantics", "stages"), [("window", [0, 0, 1, 1, 1, 1, 2]), ("eager", [0, 0, 1, 1, 2, 2, 2])]
)
def test_the_next_stage_starts_when_the_reading_says(semantics, stages):
    seen = follow("[H^1 A]^[0,4] * [H^1 B]^[0,3]", "- A A B B B B", semantics)
    assert [progress.stage[0] for progress in seen] == stages


def test_a_hold_counts_from_its_window_and_starts_again_when_it_breaks():
    seen = follow("[H^3 A]^[2,9]", "A A A A - A A A A")
    assert [4 * feature(p, "H^3 A: held") for p in seen] == [0, 0, 1, 2, 0, 1, 2, 3, 4]


def test_an_attempt_at_a_sequence_may_overlap_the_last_one():
    seen = follow("[H^2 A * H^1 B]^[0,9]", "A A A A A B B")
    assert [progress.stage[0] for progress in seen] == [0, 0, 1, 1, 1, 1, 2]


def test_stages_keep_their_names():
    phi = twtl.parse("([up]^[0,3] * back) & H^9 safe", definitions={"back": "[H^1 x < 0]^[0,5]"})
    assert twtl.Progress(phi).stage_names == ("[up]^[0,3]", "back")


def test_the_level_of_a_hold_worked_by_hand():
    progress = twtl.Progress(twtl.parse("[H^1 x > 0 & y > 0]^[0,9]"), scales=[1, 2])
    found = []
    for x, y in [(-0.3, -0.8), (-1.0, 1.0), (1.0, 1.0), (1.0, 1.0)]:
        progress.update({"x": np.array([x]), "y": np.array([y])})
        found.append((progress.level[0], progress.banked[0]))
    first, second = np.exp(-2 * 0.5), np.exp(-2 * 1.0)
    levels = [0.4 * first, 0.25 * first + 0.15 * second, 0.4 + 0.6 / 2, 1]
    banked = [0.25 * first, 0.25 * first, 0.25, 1]
    assert pytest.approx(np.array([levels, banked])) == np.array(found).T


states = st.sampled_from(["A", "B", "!A", "(A | B)", "(A & !B)"])
holds = st.builds("H^{} {}".format, st.integers(0, 2), states)
bodies = holds | st.builds("{} | {}".format, holds, holds)
windows = st.builds("[{}]^[{},{}]".format, bodies, st.integers(0, 2), st.integers(4, 6))
usual = st.recursive(
    windows | holds,
    lambda f: (
        st.builds("({}) {} ({})".format, f, st.sampled_from("*&|"), f)
        | st.builds("!({})".format, f)
    ),
    max_leaves=4,
)


@quick
@given(usual, st.sampled_from(["window", "eager"]))
def test_on_the_usual_shapes_every_stage_is_met_just_where_the_formula_is(text, semantics):
    phi, rng = twtl.parse(text, semantics), np.random.default_rng(0)
    trace = {name: rng.random((64, phi.horizon + 1)) < 0.7 for name in "AB"}
    progress = twtl.Progress(phi, 64)
    for t in range(phi.horizon + 1):
        progress.update({name: values[:, t] for name, values in trace.items()})
    finished = (progress.stage == len(progress.stage_names)) & (progress.level == 1)
    assert (finished == phi.satisfied(trace)).all()


@quick
@given(formulas())
def test_any_formula_has_bounded_progress_that_a_reset_forgets(phi):
    rng, progress = np.random.default_rng(0), twtl.Progress(phi, 2)
    samples = [{name: rng.normal(size=1) for name in phi.signals} for _ in range(phi.horizon + 3)]
    for _ in range(3):
        progress.update({name: rng.normal(size=2) for name in phi.signals})
    progress.reset([False, True])
    fresh = twtl.Progress(phi)
    for sample in samples:
        progress.update({name: value.repeat(2) for name, value in sample.items()})
        fresh.update(sample)
        assert ((progress.features >= 0) & (progress.features <= 1)).all()
        assert (progress.banked >= 0).all() and (progress.level <= 1).all()
        assert (progress.features[1] == fresh.features[0]).all()
        assert progress.level[1] == fresh.level[0]


def test_bad_arguments_are_refused():
    phi = twtl.parse("H^2 x > 0")
    with pytest.raises(twtl.TwtlError, match="1 positive numbers"):
        twtl.Progress(phi, scales=[0])
    with pytest.raises(twtl.TwtlError, match="for 2 streams"):
        twtl.Progress(phi, 2).update({"x": np.zeros(3)})


@pytest.mark.parametrize(("gap", "near"), [(0.5, np.exp(-1)), (1, np.exp(-2)), (8, np.exp(-2) / 8)])
def test_a_far_goal_still_raises_the_level(gap, near):
    progress = twtl.Progress(twtl.parse("[x > 0]^[0,9]"), scales=[2.0])
    progress.update({"x": np.array([-2 * gap])})
    assert progress.level == pytest.approx([0.4 * near])


@pytest.mark.parametrize(
    ("text", "letters", "stage"),
    [
        ("([A]^[0,4] then [B]^[0,4]) while !C", "- A - B", 2),
        ("[A]^[0,4] then ([B]^[0,4] while !C)", "C A - B", 2),
        ("[A]^[0,4] then ([B]^[0,4] while !C)", "- A - BC B", 1),
        ("[A]^[0,4] then [!C until B]^[0,4]", "C A - BC", 2),
        ("[A]^[0,4] then [!C until B]^[0,4]", "- A C B", 1),
        ("[A]^[0,4] then [!C until H^1 B]^[0,4]", "A B C B B", 1),
        ("[A]^[0,4] then [!C until H^1 B]^[0,4]", "A B - BC BC", 2),
    ],
)
def test_a_guard_ends_a_stage_as_it_does_the_formula(text, letters, stage):
    phi = twtl.parse(text)
    progress = twtl.Progress(phi)
    for sample in samples(word(letters)):
        progress.update({name: [value] for name, value in sample.items()})
    assert (progress.stage[0], len(progress.stage_names)) == (stage, 2)
    assert (progress.level[0] == 1) == phi.satisfied(word(letters)) == (stage == 2)


def test_a_side_condition_earns_nothing_by_lasting():
    bare, guarded = (twtl.Progress(twtl.parse(f"[A]^[0,9]{end}")) for end in ("", " while !C"))
    for _ in range(5):
        for progress in (bare, guarded):
            progress.update({"A": [-2.0], "C": [False]})
        assert guarded.level == bare.level
    assert guarded.feature_names[-1] == "!C: holds"
