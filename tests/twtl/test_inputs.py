"""Earlier values, vectors, words and the functions of arithmetic, through each way in."""

import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import reference
from cases import cut, examples, random_trace, samples, seeds
from hypothesis import given
from hypothesis import strategies as st

import twtl
from twtl.strategies import formulas, satisfying, violating

TEXTS = [
    "norm(x, y - 1, 2) < 3",
    "x ^ 2 + abs(y) ^ 1.5 + 2 ^ x + x ^ 3 > 2",
    "exp(x) * log(1 + abs(y)) > sin(x) + cos(y) - atan2(y, x)",
    "norm(tip - goal) < 1.5",
    "norm(2 * (tip - prev(tip)) + goal[1]) > x",
    "goal[2] & prev(tip[0]) > goal[1]",
    'gear == "reverse" -> gear == prev(gear) & prev(prev(x)) > 0',
    'gear != "low"',
]


def mixed_trace(seed, *shape):
    rng = np.random.default_rng(seed)
    trace = {name: rng.normal(size=shape) for name in "xy"}
    trace |= {name: rng.normal(size=(*shape, 3)) for name in ("tip", "goal")}
    return trace | {"gear": rng.choice(["low", "high", "reverse"], shape)}


@pytest.mark.parametrize("text", TEXTS)
def test_offline_online_and_explained(text):
    phi, batch = twtl.parse(f"[H^1 ({text})]^[0,5]"), mixed_trace(0, 12, 6)
    assert twtl.parse(str(phi)) == phi
    expected = [reference.robustness(phi, cut(batch, row)) for row in range(12)]
    np.testing.assert_allclose(phi.robustness(batch), expected, rtol=1e-12)
    many, one, progress = phi.monitor(12), phi.monitor(), twtl.Progress(phi, 12)
    for time in range(6):
        state = many.update(cut(batch, slice(None), time))
        single = one.update(cut(batch, 3, time))
        progress.update(cut(batch, slice(None), time))
        np.testing.assert_array_equal(progress.margins, phi.margins(batch)[..., time])
    assert state.lower.tolist() == phi.robustness(batch).tolist()
    why = phi.explain(cut(batch, 3))
    assert single.lower == why.parts[0].robustness == state.lower[3]
    assert len(why.plot().axes) == len(why.signals) + 1


@pytest.mark.parametrize("text", TEXTS)
@examples(5)
@given(st.data())
def test_traces_are_drawn(text, data):
    phi = twtl.parse(f"[H^2 ({text})]^[0,4]")
    assert reference.satisfied(phi, data.draw(satisfying(phi)))
    assert not reference.satisfied(phi, data.draw(violating(phi)))


@examples(150)
@given(formulas(max_depth=2, prev=True), seeds)
def test_prev_agrees_with_the_table(phi, seed):
    trace, monitor = random_trace(seed, phi.horizon + 3), phi.monitor()
    expected = [reference.robustness(phi, trace, start) for start in range(3)]
    assert phi.robustness_signal(trace).tolist() == expected
    assert phi.explain(trace).satisfied == reference.satisfied(phi, trace)
    monitor.update(cut(trace, -1))
    monitor.reset()
    assert [monitor.update(sample) for sample in samples(trace)][-1].lower == expected[0]


def test_each_stream_has_its_own_past_and_a_refused_sample_leaves_it():
    monitor = twtl.parse("H^3 x >= prev(x)").monitor(streams=2)
    monitor.update({"x": [1.0, 5.0]})
    monitor.update({"x": [3.0, 0.0]}, where=[True, False])
    with pytest.raises(twtl.TwtlError, match="NaN"):
        monitor.update({"x": [9.0, math.nan]})
    monitor.update({"x": [4.0, 7.0]})
    assert monitor.margins.tolist() == [[1, 2]]
    assert monitor.finish({"x": [4.5, 6.0]}).verdict.tolist() == [1, -1]


def test_float32_functions_are_the_same_online():
    phi = twtl.parse(f"H^1 ({TEXTS[1]} | {TEXTS[2]} | {TEXTS[3]})")
    batch = {n: x.astype("f") for n, x in mixed_trace(1, 50, 2).items() if n != "gear"}
    monitor = phi.monitor(streams=50)
    states = [monitor.update(cut(batch, slice(None), time)) for time in range(2)]
    assert phi.robustness(batch).dtype == np.float32
    assert states[-1].lower.tolist() == phi.robustness(batch).tolist()


def test_ranges_pass_through_the_functions():
    phi = twtl.parse("H^1 norm(x, v[0]) + prev(x) ^ 2 + sin(x) + exp(x - 3) < 20")
    monitor = phi.monitor(ranges={"x": (-3, 3), "v": (0, 4)})
    assert (monitor.state.lower, monitor.state.verdict) == (4, True)
    with pytest.raises(twtl.TwtlError, match=r"'v\[0\]' is 5.0 at index 0, outside"):
        monitor.update({"x": 0.0, "v": [5.0]})


def test_vectors_and_words_in_a_data_frame():
    phi = twtl.parse('norm(tip) == 5 then gear == "Low"')
    lists = pd.DataFrame({"tip": [[3, 4], [0, 0]], "gear": pd.Categorical(["high", " LOW"])})
    columns = pd.DataFrame({"tip[0]": [3, 0], "tip[1]": [4, 0], "gear": ["high", "low"]})
    assert phi.satisfied(lists) and phi.satisfied(columns)
    assert (phi.vector_signals, phi.word_signals) == (("tip",), ("gear",))
    assert twtl.parse("norm(a - b) == 2").satisfied({"a": np.uint8([[1]]), "b": np.uint8([[3]])})


@pytest.mark.parametrize(
    ("text", "trace", "message"),
    [
        ("v[2] > 0", {"v": np.ones((4, 2))}, "3 or more entries"),
        ("norm(v) > 0", {"v": np.ones(4)}, r"vector, so it has shape \(T, entries\)"),
        ("norm(v - w) > 0", {"v": np.ones((4, 2)), "w": np.ones((4, 1))}, "differ in size"),
        ("v[0] > v", {}, "both as a vector and as a number"),
        ("v[0] > 0", {"v": [[math.nan, 1]]}, r"'v\[0\]' is NaN or missing at index 0"),
        ('g == "a"', {"g": [1, 2]}, "holds 1, but it is compared with a word"),
        ('H^1 g == "a"', {"g": ["a", None]}, "'g' is NaN or missing at index 1"),
        ('g == "a" & g > 1', {}, "'g' is a signal of words"),
        ("g", {"g": ["a"]}, 'Compare it with a word, as in g == "low"'),
        ("log(x) > 0", {"x": [-1.0]}, "has no value at index 0"),
        ("x ^ 0 > 0", {"x": [math.nan]}, "'x' is NaN"),
        ("prev(A) + 1 > 0", {"A": [True]}, "is Boolean"),
        ("pose.position.z > 1", {"pose.position.z": [2]}, "as in `pose.position.z`"),
        ("abs(pose.z) > 1", {}, "write `pose.z`"),
        ("pose.z > 1 & A", {}, "write `pose.z`"),
    ],
)
def test_refusals(text, trace, message):
    with pytest.raises(twtl.TwtlError, match=message):
        twtl.parse(text).satisfied(trace)


def test_plans_read_earlier_values_vectors_and_words():
    road = nx.path_graph(4)
    road.add_edge(0, 3, duration=1)
    for node in road:
        road.nodes[node]["labels"] = {"x": node, "at": (node, 0), "kind": "road"}
    road.nodes[3]["labels"]["kind"] = "dock"
    phi = twtl.parse('[kind == "dock" & norm(at) == 3]^[0,5] while x - prev(x) <= 1', "eager")
    assert twtl.plan(phi, road, 0).nodes == [0, 1, 2, 3]
    assert twtl.verify(phi, road, 0).counterexample.nodes == [0, 3]
    with pytest.raises(twtl.TwtlError, match=r"cannot read prev\(A\)"):
        twtl.parse("prev(A)").automaton()


def test_the_norm_of_small_integers_does_not_wrap():
    trace = {"v": np.array([[120, 160]], np.uint8)}
    assert twtl.parse("norm(v) > 0").robustness(trace) == 200
