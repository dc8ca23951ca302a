import json
import math

import numpy as np
import pytest
import reference
from cases import as_if_large, cut, examples, random_trace, seeds, shared_file, small_formulas, word
from hypothesis import assume, given
from hypothesis import strategies as st

import twtl
from twtl._syntax.lengths import lengths
from twtl.strategies import formulas


@pytest.mark.parametrize(
    ("text", "letters", "accepted_under"),
    [
        ("H^2 A * B", "A A A B", "window eager gapped"),
        ("[A]^[0,2] * B", "A B - -", "eager"),
        ("[A]^[0,2] * B", "A - - B", "window gapped"),
        ("[A * B]^[0,4]", "- A - - B", "gapped"),
        ("[H^2 A]^[0,5]", "A A A", "eager"),
        ("(A | H^2 B) * C", "AB B B C", "gapped"),
        ("[H^1 A * B]^[0,4]", "- A A A B", "window eager gapped"),
        ("[H^1 A]^[2,4]", "A A A - A", ""),
        ("!H^2 A", "- -", ""),
        ("![A]^[0,2]", "- - - A", "window eager gapped"),
    ],
)
def test_the_readings_differ_as_documented(text, letters, accepted_under):
    for semantics in twtl.SEMANTICS:
        phi = twtl.parse(text, semantics)
        assert phi.satisfied(word(letters)) is (semantics in accepted_under)
        assert reference.satisfied(phi, word(letters)) is (semantics in accepted_under)


@examples(400)
@given(small_formulas, seeds, st.booleans(), st.integers(0, 6))
def test_kernels_agree_with_the_table(phi, seed, large, missing):
    batch = random_trace(seed, 3, phi.horizon + 3)
    one = cut(batch, 1)
    with as_if_large(large):
        expected = [reference.robustness(phi, one, start) for start in range(3)]
        assert phi.robustness_signal(batch)[1].tolist() == expected
        assert phi.robustness_signal(one).tolist() == expected
        assert phi.robustness(batch)[1] == expected[0]
        assert phi.satisfied(batch)[1] == reference.satisfied(phi, one)
        short = cut(one, slice(max(phi.horizon + 1 - missing, 0)))
        assert phi.robustness(short) == reference.robustness(phi, short)
        assert phi.satisfied(short) is reference.satisfied(phi, short)


@examples(150)
@given(formulas(), seeds)
def test_the_sign_is_the_verdict(phi, seed):
    batch = random_trace(seed, 50, phi.horizon + 1)
    robustness, verdicts = phi.robustness(batch), phi.satisfied(batch)
    assert verdicts[robustness > 0].all()
    assert not verdicts[robustness < 0].any()


@examples(150)
@given(formulas(propositions=("B", "x", "y"), signals=()), seeds)
def test_moving_margins_by_less_than_the_robustness_keeps_the_verdict(phi, seed):
    batch = random_trace(seed, 50, phi.horizon + 1)
    room = 0.999 * np.minimum(abs(phi.robustness(batch)), 10)[:, None]
    assume(room.any())
    rng = np.random.default_rng(seed)
    moved = {name: batch[name] + room * rng.choice([-1, 1], batch[name].shape) for name in "Bxy"}
    assert (phi.satisfied(moved) == phi.satisfied(batch)).all()


@examples(100)
@given(small_formulas)
def test_lengths_agree_with_their_definition(phi):
    found = [length for run in lengths(phi.plain, phi.semantics) for length in run]
    assert found == sorted(reference.lengths(phi.plain, phi.semantics))
    assert found[-1] == phi.horizon


@pytest.mark.parametrize("semantics", twtl.SEMANTICS)
@pytest.mark.parametrize(
    "text",
    [
        "[H^3 B]^[0,2]",
        "![H^3 B]^[1,2] * x",
        "([H^3 B]^[0,2] | H^1 x) * [y]^[0,3]",
        "[[H^2 B]^[1,2] | (x * y)]^[0,5] * ([B * x]^[0,0] | y)",
    ],
)
def test_windows_that_can_never_be_met(text, semantics):
    phi = twtl.parse(text, semantics, allow_infeasible=True)
    for seed in range(6):
        trace = random_trace(seed, phi.horizon + 1)
        with as_if_large(seed < 3):
            assert phi.with_semantics(semantics).robustness(trace) == reference.robustness(
                phi, trace
            )


@pytest.mark.parametrize(
    ("text", "verdict"),
    [("x >= 0", True), ("x > 0", False), ("!(x > 0)", True), ("!(x <= 0)", False), ("x", False)],
)
def test_the_verdict_honours_strictness_where_robustness_is_zero(text, verdict):
    phi = twtl.parse(text)
    assert repr(phi.robustness({"x": [0.0]})) == "0.0"
    assert phi.satisfied({"x": [0.0]}) is verdict
    assert tuple(phi.monitor().update({"x": 0.0})) == (0.0, 0.0, verdict)


@pytest.mark.parametrize(
    ("text", "margin"),
    [
        ("x - y - 1 > 0", -6),
        ("x - (y - 1) > 0", -4),
        ("y / x / 2 < 2 * 3", 6 - 9 / 8),
        ("36 / y - -x >= 1 - x", 11),
        ("sqrt(y) * abs(-x) > 0", 12),
        ("min(y, 7, x) + max(x, 2) > 0", 8),
        ("x == 4", 1),
        ("x + 5 != y", -1),
        ("1 / (x - 4) > 0", math.inf),
        ("true", math.inf),
        ("False", -math.inf),
    ],
)
def test_margins(text, margin):
    phi = twtl.parse(text)
    assert phi.robustness({"x": [4], "y": [9]}) == margin
    assert phi.monitor().update({"x": 4, "y": 9}).lower == margin


def test_margins_have_a_row_for_each_predicate():
    phi = twtl.parse("[H^1 up]^[0,3] * (A | x>=1)", definitions={"up": "x >= 1 & y < 2"})
    assert phi.predicates == ("x >= 1", "y < 2", "A")
    assert phi.signals == ("x", "y", "A")
    margins, truths = phi.atom_values({"x": [1, 3], "y": [2, 0], "A": [True, False]})
    assert margins.tolist() == [[0, 2], [0, 2], [1, -1]]
    assert truths.tolist() == [[True, True], [False, True], [True, False]]
    assert phi.margins({"x": 1, "y": 0, "A": True}).tolist() == [0, 2, 1]
    assert phi.margins(random_trace(0, 2, 3, 4)).shape == (3, 2, 3, 4)


def test_eager_verdicts_are_pytwtls():
    cases = json.loads(shared_file("pytwtl_verdicts.json").read_text())
    parsed = {text: twtl.parse(text, "eager") for text in {case["formula"] for case in cases}}
    for case in cases:
        phi = parsed[case["formula"]]
        trace = {s: np.array([s in letter for letter in case["word"]], bool) for s in phi.signals}
        assert phi.satisfied(trace) is case["accepted"], case
    assert len(cases) > 100
