"""Endless rules, against each start's own bounds in the slow reference."""

import copy
import math
import tracemalloc

import numpy as np
import pytest
import reference
from brute_force import shifted
from cases import as_if_large, cut, examples, missions, random_trace, samples, seeds, word
from hypothesis import given
from hypothesis import strategies as st

import twtl
from twtl._completion import always
from twtl._syntax.terms import walk
from twtl.strategies import formulas, satisfying, violating

CONSTANT_COST = [
    "x > -1",
    "A -> [x > 0]^[{a},{b}]",
    "A -> [y > -1 until x > 0]^[{a},{b}]",
    "A -> ![y > 0 until x > 1]^[{a},{b}]",
    "B -> H^{b} x > -1",
    "A -> [H^{a} x > -0.5]^[0,{b}]",
    "[H^{a} x > -0.5]^[1,{c}] & [A]^[0,{b}]",
    "(H^{a} B) -> [x > 0]^[0,{b}]",
    "(A * B) -> [x > 0]^[2,{c}]",
    "B -> (A * H^{a} x > -1)",
    "A -> always[{a},{b}] (B -> [x > 0]^[0,{a}])",
    "!prev(A) & A -> [x > prev(x)]^[0,{b}]",
]


@st.composite
def rules(draw):
    a = draw(st.integers(0, 4))
    b = a + draw(st.integers(0, 5))
    body = draw(st.sampled_from(CONSTANT_COST)).format(a=a, b=b, c=b + 2)
    return twtl.parse(f"always ({body})", draw(st.sampled_from(twtl.SEMANTICS)))


endless = formulas(max_depth=2, max_duration=2, prev=True, endless=True) | rules()
endless = endless.filter(lambda phi: phi.horizon <= 14)


@pytest.mark.parametrize(
    ("letters", "verdict", "open_from"),
    [
        ("- A - B - -", True, None),
        ("- A - B A -", True, 4),
        ("A - - - B -", False, None),
        ("- - - - A C", False, 4),
        ("A -", True, 0),
        ("A", None, 0),
        ("", None, None),
    ],
)
def test_a_trace_that_ends(letters, verdict, open_from):
    phi = twtl.parse("always (!C & (A -> [B]^[0,2]))")
    why = phi.explain(word(letters))
    assert (why.satisfied, why.open_from) == (verdict, open_from)
    assert phi.satisfied(word(letters)) is bool(verdict)
    assert phi.robustness(word(letters)) == {True: 1, False: -1, None: -math.inf}[verdict]
    assert phi.bounds(word(letters)).verdict is (False if verdict is False else None)


@examples(250)
@given(endless, seeds, st.booleans(), st.integers(0, 20))
def test_whole_traces(phi, seed, large, length):
    batch = random_trace(seed, 2, length)
    trace = cut(batch, 1)
    robustness, verdict = reference.endless_result(phi, trace)
    with as_if_large(large):
        assert phi.robustness(batch)[1] == phi.robustness(trace) == robustness
        assert phi.satisfied(batch)[1] == phi.satisfied(trace) == verdict
        assert tuple(phi.bounds(trace)) == reference.endless_state(phi, trace, length)
        assert np.sign(phi.mean_robustness(batch)[1]) == np.sign(robustness)
        why = phi.explain(trace)
        assert why.parts[0].satisfied == why.satisfied
    if length > phi.horizon:
        assert (why.satisfied, why.lower, why.upper) == (verdict, robustness, robustness)
    if length > phi.horizon and not phi.lookback:
        later = [phi.robustness(cut(trace, slice(t, None))) for t in range(length - phi.horizon)]
        assert phi.robustness_signal(trace).tolist() == later


@examples(300)
@given(endless, seeds)
def test_a_monitor_has_the_least_upper_bound_of_the_starts_so_far(phi, seed):
    batch, length = random_trace(seed, 3, 20), 20
    trace, one, many = cut(batch, 1), phi.monitor(), phi.monitor(streams=3)
    many.update(cut(batch, slice(None), 5))
    many.reset()
    for seen, sample in enumerate(samples(trace), 1):
        state = one.update(sample)
        assert state == phi.bounds(cut(trace, slice(seen)))
        assert many.update(cut(batch, slice(None), seen - 1)).upper[1] == state.upper
    assert tuple(state) == reference.endless_state(phi, trace, length)


@pytest.mark.parametrize("body", CONSTANT_COST)
@pytest.mark.parametrize("sizes", [(3, 40), (9, 12)])
def test_the_usual_rules_cost_the_same_at_any_horizon(body, sizes):
    a, b = sizes
    phi = twtl.parse(f"always ({body.format(a=a, b=b, c=b + 2)})")
    rng = np.random.default_rng(0)
    batch = {name: np.sin(rng.normal(0, 0.3, (70, 150)).cumsum(axis=1)) + 0.5 for name in "xyAB"}
    monitor = phi.monitor(streams=70)
    assert monitor._streams.tracked
    for time in range(150):
        state = monitor.update(cut(batch, slice(None), time))
        if time % 7 == 0:
            offline = phi.bounds(cut(batch, slice(None), slice(time + 1)))
            np.testing.assert_array_equal(state, offline)


@pytest.mark.parametrize("body", ["A -> [B]^[0,50]", "A -> ([B]^[0,3] then [A]^[0,20])"])
def test_memory_does_not_grow_with_the_stream(body):
    monitor = twtl.parse(f"always ({body})").monitor()

    def held_after(count):
        for _ in range(count):
            monitor.update({"A": 1.0, "B": 1.0})
        return tracemalloc.get_traced_memory()[0]

    held_after(100)
    tracemalloc.start()
    before, after = held_after(100), held_after(1000)
    tracemalloc.stop()
    assert after - before < 4000
    assert (monitor.samples, monitor.state.verdict) == (1200, None)


@pytest.mark.parametrize("body", ["A -> [B]^[0,5]", "A -> ([B]^[0,5] then [B]^[0,20])"])
def test_a_system_at_rest_and_a_copy(body):
    monitor = twtl.parse(f"always ({body})").monitor()
    monitor.update({"A": True, "B": False})
    twin = copy.copy(monitor)
    assert monitor.finish({"A": False, "B": True}).verdict is None
    assert twin.finish({"A": False, "B": False}).verdict is False
    assert twin.samples == 6


def test_a_long_trace_of_a_sequence_is_judged_in_pieces(monkeypatch):
    monkeypatch.setattr(always, "_PIECE", 1)
    phi = twtl.parse("always (A -> ([B]^[0,20] then [C]^[0,20]))")
    rng = np.random.default_rng(0)
    batch = {"A": rng.random((200, 1000)) < 0.01} | {
        n: rng.random((200, 1000)) < 0.15 for n in "BC"
    }
    verdicts = phi.satisfied(batch)
    assert 40 < verdicts.sum() < 160
    assert verdicts.tolist() == (phi.robustness(batch) > 0).tolist()


@examples(150)
@given(
    endless | (formulas(max_depth=2, prev=True) | missions()).filter(lambda phi: phi.horizon < 20),
    seeds,
)
def test_a_gap_is_unknown_and_a_verdict_holds_whatever_it_hides(phi, seed):
    rng, length = np.random.default_rng(seed), phi.horizon + 4
    filled = {name: values + 0.0 for name, values in random_trace(seed, 40, length).items()}
    lost = {name: rng.random(length) < 0.15 for name in filled}
    filled = {name: np.where(lost[name], x, x[0]) for name, x in filled.items()}
    trace = {name: np.where(lost[name], np.nan, x[0]) for name, x in filled.items()}
    why = phi.explain(trace, gaps=True)
    assert why.parts[0].satisfied == why.satisfied
    assert ((why.lower <= phi.robustness(filled)) & (phi.robustness(filled) <= why.upper)).all()
    if why.satisfied is not None:
        assert (phi.satisfied(filled) == why.satisfied).all()
    if not phi.endless:

        def known(atom, t):
            read = [x for x in walk(atom) if hasattr(x, "lag")]
            return not any(np.isnan(reference.sample(x, trace, t)) for x in read)

        lower, upper, sign = reference.from_start(phi, trace, 0, known)
        assert tuple(phi.bounds(trace, gaps=True)) == (lower, upper, sign > 0 if sign else None)


def test_a_gap_matters_only_where_the_verdict_depends_on_it():
    phi, nan = twtl.parse("always (A -> [B]^[0,2])"), math.nan
    assert phi.explain({"A": [1, 0, 0, 1], "B": [0, nan, 1, 0]}, gaps=True).satisfied is True
    why = phi.explain({"A": [0, 1, 0, 0, 0], "B": [0, 0, nan, 0, 0]}, gaps=True)
    assert why.satisfied is None
    assert why.sentence == "The verdict depends on a gap. The first is at sample 2."
    with pytest.raises(twtl.TwtlError, match="'B' is NaN or missing at index 2"):
        phi.satisfied({"A": [0, 1, 0], "B": [0, 0, nan]})


@examples(100)
@given(formulas(signals=(), semantics="eager", max_depth=2, max_duration=2), seeds)
def test_the_relaxation_is_that_of_the_worst_start(body, seed):
    length, phi = 12, twtl.always(body)
    trace = {name: values > 0 for name, values in random_trace(seed, length).items()}
    states = reference.each_start(reference.Part(body.plain, "eager"), trace, length)
    suffixes = [cut(trace, slice(start, None)) for start in range(length)]
    violated = [suffixes[t] for t, (_, _, verdict) in enumerate(states) if verdict < 0]
    if violated:
        moved = [twtl.Formula(shifted(body.plain, k), "eager", True) for k in range(length + 1)]
        met = (k for k, one in enumerate(moved) if all(map(one.satisfied, violated)))
        expected = next(met, math.inf)
    else:
        shifts = [body.relaxation(one) for one in suffixes if body.satisfied(one)]
        expected = max(shifts, default=math.inf)
    assert phi.relaxation(trace) == expected


def test_a_late_response_is_told_in_the_users_words():
    trace = {"open": [0, 1, 1, 1, 0, 0, 0, 0], "alarm": [0] * 8}
    phi = twtl.parse("always (open -> [!open]^[0,2]) & [open]^[0,4] & always !alarm")
    assert phi.relaxation(trace) == 1
    assert [(w.start, w.met_at, w.lateness) for w in phi.lateness(trace)] == [(1, 4, 1), (0, 1, -3)]
    why = phi.explain(trace)
    assert why.sentence == "`open` held at sample 1, but `!open` never held from sample 1 to 3."
    assert [(part.text, part.satisfied) for part in why.parts if part.depth == 1] == [
        ("[open]^[0,4]", True),
        ("always (open -> [!open]^[0,2])", False),
        ("always !alarm", True),
    ]
    assert why.plot().axes[-1].get_xlim() == (-0.5, 7.5)


def test_deadlines_of_a_rule_are_learned():
    shape = twtl.parse("always (A -> [B]^[0,9])")
    good, bad = [word("A - B - A B"), word("- A - - B -")], [word("A - - - - B")]
    learned = twtl.learn_deadlines(shape, good, bad)
    assert (str(learned.formula), learned.misclassified) == ("always (A -> [B]^[0,3])", 0)


@examples(30)
@given(st.data())
def test_traces_are_drawn_with_either_verdict(data):
    phi = twtl.parse("always (x > 1 -> [H^2 y < 0]^[0,6]) & [x > 1]^[0,3]")
    assert reference.endless_result(phi, data.draw(satisfying(phi)))[1]
    assert not reference.endless_result(phi, data.draw(violating(phi)))[1]


def test_what_needs_an_end_is_refused_by_name():
    phi, world = twtl.parse("always !A"), twtl.grid_world(". A")
    for call in (phi.automaton, phi.witness, lambda: twtl.plan(phi, world, (0, 0))):
        with pytest.raises(twtl.TwtlError, match="`always` without bounds never ends"):
            call()


def test_progress_follows_each_oldest_open_attempt():
    progress = twtl.Progress(twtl.parse("always ([A]^[0,9] & [B]^[0,9])"))
    for sample in samples(word("- A - - B - -")):
        progress.update({name: [value] for name, value in sample.items()})
    features = dict(zip(progress.feature_names, progress.features[0].tolist(), strict=True))
    assert features["[A]^[0,9]: elapsed"] == pytest.approx(0.5)
    assert features["[B]^[0,9]: elapsed"] == pytest.approx(0.2)


@pytest.mark.parametrize("rule", ["{}", "always (C -> ({}))"])
@pytest.mark.parametrize(("deadline", "verdict"), [(7, True), (6, None), (1, False)])
def test_a_gap_in_a_stage_matters_only_if_meeting_it_there_would(rule, deadline, verdict):
    trace = {name: 2.0 * x - 1 for name, x in word("C - - - - - A - - B" + " -" * 12).items()}
    trace["A"][1] = math.nan
    phi = twtl.parse(rule.format(f"[A]^[0,9] then [B]^[0,{deadline}]"))
    assert phi.explain(trace, gaps=True).satisfied is verdict
