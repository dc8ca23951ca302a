import math

import brute_force
import numpy as np
import pytest
from brute_force import as_trace, random_trace, row, seeds, tasks
from cases import examples
from hypothesis import given

import twtl


def trace_of(word):
    return as_trace(word.split(), "ABCD")


@examples(150)
@given(tasks(max_depth=3), seeds)
def test_relaxation_equals_its_definition(phi, rng):
    batch = random_trace(rng, 3, int(rng.integers(0, 13)))
    expected = [brute_force.relaxation(phi, row(batch, i)) for i in range(3)]
    assert phi.relaxation(batch).tolist() == expected
    assert phi.relaxation(row(batch, 0)) == expected[0]


@pytest.mark.parametrize(
    ("text", "word", "expected"),
    [
        ("[H^1 A]^[0,4]", "A A", -3),
        ("[H^1 A]^[0,4]", "- - - - - - A A", 3),
        ("[H^1 A]^[0,4]", "A - A -", math.inf),
        ("H^1 A", "A A", -math.inf),
        ("![A]^[0,2]", "- - - A", -math.inf),
        # Only shifts of 1 and 2 help: with more, A ends the first stage too soon.
        ("([A]^[0,0] | [B]^[0,3]) * C", "- - - A B C", 1),
    ],
)
def test_known_relaxations(text, word, expected):
    shift = twtl.parse(text).relaxation(trace_of(word))
    assert shift == expected
    assert type(shift) is type(expected)


def test_a_window_used_twice_moves_only_outside_the_negation():
    soon = twtl.parse("[A]^[0,1]")
    assert (soon & ~soon).relaxation(trace_of("- - - A")) == 2


def test_a_window_that_is_too_tight_has_a_relaxation():
    phi = twtl.parse("[H^3 A]^[0,1]", allow_infeasible=True)
    assert phi.relaxation(trace_of("A A A A")) == 2


def test_lateness_of_each_window():
    phi = twtl.parse("[H^1 A]^[0,2] * ([B]^[0,3] | [C]^[1,4]) * [D]^[0,6]")
    a, b, c, d = phi.lateness(trace_of("- - - A A - B D"))
    assert a == twtl.WindowTiming("[H^1 A]^[0,2]", start=0, deadline=2, met_at=4, lateness=2)
    assert (b.start, b.met_at, b.lateness) == (5, 6, -2)
    assert c.lateness == math.inf
    assert (d.start, d.lateness) == (7, -6)
    assert math.isnan(phi.lateness(trace_of("A - A"))[1].start)


def test_lateness_of_an_inner_window_is_that_of_the_best_attempt():
    outer, inner = twtl.parse("[A * [B]^[0,3]]^[0,9]").lateness(trace_of("A A - A - B"))
    assert (outer.lateness, inner.start, inner.lateness) == (-4, 4, -2)


def test_on_a_chain_the_relaxation_is_the_worst_lateness():
    phi = twtl.parse("[H^1 A]^[0,3] * [H^2 B]^[1,6] * [!A]^[0,2]")
    batch = random_trace(np.random.default_rng(0), 200, 40)
    worst = np.nanmax([timing.lateness for timing in phi.lateness(batch)], axis=0)
    assert np.array_equal(worst, phi.relaxation(batch))


def test_a_long_log_that_is_very_late():
    x = np.zeros(3_000_000)
    x[[200_000, 2_500_000]] = 1
    phi = twtl.parse("[x > 0]^[0,10] * [x > 0]^[0,10]")
    assert phi.relaxation({"x": x}) == 2_500_000 - 200_001 - 10
    assert [timing.met_at for timing in phi.lateness({"x": x})] == [200_000, 2_500_000]


def test_nan_counts_only_where_it_is_read():
    phi = twtl.parse("[x > 0]^[0,1]")
    assert phi.relaxation({"x": [1, 0, np.nan]}) == -1
    with pytest.raises(twtl.TwtlError, match=r"'x' is NaN.* index 2"):
        phi.relaxation({"x": [0, 0, np.nan, 1]})
