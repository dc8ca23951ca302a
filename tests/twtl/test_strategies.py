import random

import numpy as np
import pytest
import reference
from cases import examples, random_trace, small_formulas
from hypothesis import find, given
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable

import twtl
from twtl.strategies import satisfying, traces, violating
from twtl.strategies._samples import Samples
from twtl.strategies._search import Schedule


@examples(120)
@given(small_formulas, st.booleans(), st.data())
def test_traces_have_the_verdict_asked_for(phi, verdict, data):
    trace = data.draw((satisfying if verdict else violating)(phi))
    assert reference.satisfied(phi, trace) is verdict


@examples(60)
@given(small_formulas)
def test_a_verdict_that_chance_reaches_is_found(phi):
    samples = Samples(phi, dict.fromkeys("Bxy", (-3, 3)))
    for verdict in set(phi.satisfied(random_trace(1, 20, phi.horizon + 1)).tolist()):
        schedules = (Schedule(samples, phi.semantics, random.Random(seed)) for seed in range(30))
        assert any(s.force(phi.plain, 0, phi.horizon, verdict) for s in schedules)


@pytest.mark.parametrize(
    "text",
    [
        "[H^20 (abs(y - 0.9) < 0.01 & sqrt(u * u + v * v) < 0.02)]^[0,100] * [H^10 y == 0]^[5,200]",
        "H^5 (" + " & ".join(f"x{i} > {i}" for i in range(30)) + ")",
        "[H^3 sqrt(x) / y > 1]^[0,9] & H^9 (x < 1000 & !A)",
    ],
)
@pytest.mark.parametrize("semantics", ["window", "eager"])
def test_rare_verdicts(text, semantics):
    phi = twtl.parse(text, semantics)

    @examples(10)
    @given(satisfying(phi), violating(phi))
    def check(good, bad):
        assert phi.satisfied(good)
        assert not phi.satisfied(bad)

    check()


@examples(30)
@given(traces(twtl.parse("A * (sqrt(x) > 1)"), length=7, ranges={"x": (-1, 3), "extra": (5, 6)}))
def test_lengths_ranges_and_types(trace):
    assert (trace["A"].dtype, trace["A"].shape) == (bool, (7,))
    assert ((trace["x"] >= 0) & (trace["x"] <= 3)).all()
    assert ((trace["extra"] >= 5) & (trace["extra"] <= 6)).all()


def test_a_counterexample_shrinks_to_what_the_formula_needs():
    strategy = satisfying(twtl.parse("[H^2 x > 1]^[0,20]"))
    trace = find(strategy, lambda _: True, settings=examples(50))
    assert np.count_nonzero(trace["x"]) == 3


def test_an_impossible_verdict_is_reported():
    @examples(5)
    @given(satisfying(twtl.parse("H^2 x > 1 & [x < 0]^[0,2]")))
    def check(trace):
        pass

    with pytest.raises(Unsatisfiable):
        check()
