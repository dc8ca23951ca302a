import copy
import math
import pickle

import numpy as np
import pytest
import reference
from cases import as_if_large, cut, examples, missions, random_trace, samples, seeds, small_formulas
from hypothesis import given
from hypothesis import strategies as st

import twtl
from twtl.strategies import formulas

ALL_SHAPES = [
    twtl.parse("[H^2 x > 0]^[1,9] * ![H^1 y > 1]^[0,3]"),
    twtl.parse("[H^2 x > 0]^[0,25] * ([H^1 y > 0]^[2,22] | [B]^[0,5]) * H^1 A", "eager"),
    twtl.parse("[H^1 x > 0 * [y > 0]^[0,2]]^[0,9]"),
]


@examples(250)
@given(small_formulas, seeds, st.booleans())
def test_bounds_are_the_table_in_intervals(phi, seed, large):
    trace = random_trace(seed, phi.horizon + 1)
    with as_if_large(large):
        monitor = phi.monitor()
        states = [monitor.state, *map(monitor.update, samples(trace))]
        for seen in {0, seed % len(states), seed // 7 % len(states), len(states) // 2}:
            expected = *reference.bounds(phi, trace, seen), reference.verdict(phi, trace, seen)
            assert tuple(states[seen]) == expected
            assert phi.bounds(cut(trace, slice(seen))) == states[seen]


@examples(150)
@given(formulas().filter(lambda phi: phi.horizon < 40) | missions(), seeds, st.booleans())
def test_bounds_shrink_to_the_offline_value(phi, seed, large):
    batch = random_trace(seed, 9, phi.horizon + 3)
    with as_if_large(large):
        monitor = phi.monitor(streams=9)
        before = monitor.state
        for time in range(phi.horizon + 3):
            state = monitor.update(cut(batch, slice(None), time))
            assert (before.lower <= state.lower).all()
            assert (state.upper <= before.upper).all()
            assert (state.verdict == before.verdict)[before.verdict != 0].all()
            before = state
    assert state.lower.tolist() == state.upper.tolist() == phi.robustness(batch).tolist()
    assert state.verdict.tolist() == np.where(phi.satisfied(batch), 1, -1).tolist()


@pytest.mark.parametrize("semantics", ["window", "eager"])
def test_long_missions_take_constant_time_and_agree_with_evaluating_again(semantics):
    text = "[H^17 x > 0]^[3,120] * ([H^5 y > 0]^[30,90] | [H^40 B]^[0,60]) * [H^9 x < y]^[0,70]"
    phi = twtl.parse(text, semantics)
    rng = np.random.default_rng(0)
    batch = {name: np.sin(rng.normal(0, 0.3, (70, 290)).cumsum(axis=1)) + 0.5 for name in "xyB"}
    monitor = phi.monitor(streams=70)
    assert monitor._streams.tracked
    for time in range(290):
        state = monitor.update(cut(batch, slice(None), time))
        if time % 7 == 0:
            np.testing.assert_array_equal(
                state, phi.bounds(cut(batch, slice(None), slice(time + 1)))
            )
    assert set(state.verdict) == {-1, 1}


@examples(100)
@given(formulas(propositions=("B", "x"), signals=(), max_duration=2), seeds)
def test_ranges_bound_the_unseen_margins(phi, seed):
    trace = {name: np.clip(values, -0.5, 1) for name, values in random_trace(seed, 12).items()}
    monitor = phi.monitor(ranges=dict.fromkeys(phi.signals, (-0.5, 1)))
    seen = min(seed % 12, phi.horizon)
    for sample in samples(trace)[:seen]:
        monitor.update(sample)
    expected = reference.bounds(phi, trace, seen, unseen=lambda atom: (-0.5, 1))
    assert (monitor.state.lower, monitor.state.upper) == expected


def test_ranges_pass_through_arithmetic_and_are_enforced():
    phi = twtl.parse("H^2 sqrt(abs(x)) * y - 1 / y <= 10")
    monitor = phi.monitor(ranges={"x": (-9, 4), "y": (1, 2)})
    assert tuple(monitor.state) == (4.5, 11, True)
    with pytest.raises(twtl.TwtlError, match=r"'y' is 3\.0 at index 0, outside"):
        monitor.update({"x": 0.0, "y": 3.0})
    with pytest.raises(twtl.TwtlError, match="does not read"):
        phi.monitor(ranges={"z": (0, 1)})
    with pytest.raises(twtl.TwtlError, match="low <= high"):
        phi.monitor(ranges={"x": (1, 0)})


@pytest.mark.parametrize("phi", ALL_SHAPES)
def test_streams_keep_their_own_clocks(phi):
    rng = np.random.default_rng(1)
    many, singles = phi.monitor(streams=4), [phi.monitor() for _ in range(4)]
    for time in range(200):
        sample, moving, afresh = random_trace(time, 4), rng.random(4) < 0.8, rng.random(4) < 0.03
        sample["x"][~moving] = np.nan
        many.update(sample, where=moving)
        state = many.reset(afresh)
        for stream, single in enumerate(singles):
            if moving[stream]:
                single.update(cut(sample, stream))
            lower, upper, verdict = single.reset() if afresh[stream] else single.state
            sign = {True: 1, False: -1, None: 0}[verdict]
            assert [column[stream] for column in state] == [lower, upper, sign]
        assert many.samples.tolist() == [single.samples for single in singles]


@pytest.mark.parametrize("phi", ALL_SHAPES)
def test_finish_repeats_a_sample_until_the_verdict(phi):
    many, start, rest = phi.monitor(streams=12), random_trace(1, 12), random_trace(2, 12)
    many.update(start)
    state = many.finish(rest, where=np.arange(12) > 0)
    assert many.samples[0] == 1
    for stream in range(1, 12):
        slow, quick = phi.monitor(), phi.monitor()
        assert slow.update(cut(start, stream)) == quick.update(cut(start, stream))
        while slow.update(cut(rest, stream)).verdict is None:
            pass
        assert quick.finish(cut(rest, stream)) == slow.state
        assert (state.lower[stream], many.samples[stream]) == (slow.state.lower, slow.samples)


@pytest.mark.parametrize("phi", ALL_SHAPES)
@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_carries_on_by_itself(phi, clone):
    trace = random_trace(4, phi.horizon + 1)
    monitor = phi.monitor()
    for sample in samples(trace)[:4]:
        monitor.update(sample)
    twin = clone(monitor)
    monitor.reset()
    for sample in samples(trace)[4:]:
        twin.update(sample)
    assert twin.state.lower == phi.robustness(trace)
    assert monitor.samples == 0


@pytest.mark.parametrize("text", ["H^1 sqrt(x) > 0", "[sqrt(x) > 0 * [x > 0]^[0,1]]^[0,9]"])
@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ({"x": math.nan}, "'x' is NaN or missing at index 1"),
        ({"x": None}, "'x' is NaN or missing at index 1"),
        ({"x": -1.0}, r"sqrt\(x\) > 0 has no value at index 1"),
        ({"X": 1.0}, "Did you mean 'X'"),
        ({"x": "1"}, "holds text"),
        ({"x": True}, "is Boolean"),
        ({"x": [1.0, 2.0]}, "streams=n"),
        (1.0, "signals come by name"),
    ],
)
def test_a_refused_sample_changes_nothing(text, sample, message):
    monitor, untouched = twtl.parse(text).monitor(), twtl.parse(text).monitor()
    assert monitor.update({"x": 4.0}) == untouched.update({"x": 4.0})
    with pytest.raises(twtl.TwtlError, match=message):
        monitor.update(sample)
    assert monitor.update({"x": 1.0}) == untouched.update({"x": 1.0})
    assert monitor.samples == 2


def test_bad_arguments_for_many_streams():
    phi = twtl.parse("H^3 x > 0")
    monitor = phi.monitor(streams=2)
    with pytest.raises(twtl.TwtlError, match="index 0 of stream 1"):
        monitor.update({"x": [1, math.nan]})
    assert monitor.samples.tolist() == [0, 0]
    with pytest.raises(twtl.TwtlError, match=r"shape \(2,\)"):
        monitor.update({"x": 1.0})
    with pytest.raises(twtl.TwtlError, match="2 Booleans"):
        monitor.reset([0, 1])
    for streams in (0, -1, 2.0, True):
        with pytest.raises(twtl.TwtlError, match="whole number"):
            phi.monitor(streams)


def test_float32_samples_give_the_offline_float32_result():
    phi = twtl.parse("H^1 (x <= 0.1 & sqrt(x * x + y * y) / 3 > 0.01)")
    batch = {"x": np.full((50, 2), 0.1, "f"), "y": np.random.default_rng(0).random((50, 2), "f")}
    many, one = phi.monitor(streams=50), phi.monitor()
    for time in range(2):
        state, single = many.update(cut(batch, slice(None), time)), one.update(cut(batch, 0, time))
    assert phi.satisfied(batch).all()
    assert (state.verdict == 1).all()
    assert single.verdict is True
    many.reset()
    margins, truths = phi.atom_values(cut(batch, slice(None), 1))
    np.testing.assert_array_equal(many.margins, margins)
    np.testing.assert_array_equal(many.truths, truths)


def test_earlier_states_are_not_overwritten():
    one, many = twtl.parse("H^1 x").monitor(), twtl.parse("H^1 x").monitor(streams=1)
    first, firsts = one.update({"x": 2.0}), many.update({"x": [2.0]})
    one.update({"x": 1.0}), many.update({"x": [1.0]})
    assert first.upper == firsts.upper[0] == 2
