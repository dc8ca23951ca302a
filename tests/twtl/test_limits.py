import copy
import pickle
import tracemalloc

import numpy as np
import pytest

import twtl

DOUBLING = {"n0": "A", **{f"n{i + 1}": f"n{i} & !n{i}" for i in range(60)}}
TOO_MUCH = {
    "brackets": (lambda: "(" * 10_000 + "A" + ")" * 10_000, "nested"),
    "windows": (lambda: "[" * 10_000 + "A" + "]^[0,1]" * 10_000, "nested"),
    "negations": (lambda: "!" * 10_000 + "A", "nested"),
    "signs": (lambda: "-" * 10_000 + "x > 0", "nested"),
    "alternating sums": (lambda: "x" + " + x - x" * 500 + " > 0", "nested"),
    "hold": (lambda: "H^999999999999 A", "horizon"),
    "digits": (lambda: "H^" + "9" * 100_000 + " A", "horizon"),
    "exponent": (lambda: "[A]^[0,1e999999999]", "horizon"),
    "sum of horizons": (lambda: "H^900000000 A * H^900000000 B", "horizon"),
    "100 MB": (lambda: "A & " * 25_000_000 + "A", "characters"),
    "operands": (lambda: "A & " * 200_000 + "A", "operands"),
    "names that double": (lambda: "n60", "operands"),
}


@pytest.mark.parametrize("case", TOO_MUCH)
def test_too_much_is_refused_with_a_short_message(case):
    make, message = TOO_MUCH[case]
    with pytest.raises(twtl.TwtlError, match=message) as error:
        twtl.parse(make(), definitions=DOUBLING if "names" in case else None)
    assert len(str(error.value)) < 500


def test_the_builder_has_the_same_limits():
    phi = twtl.proposition("A")
    with pytest.raises(twtl.TwtlError, match="nested"):
        for _ in range(1000):
            phi = ~phi
    with pytest.raises(twtl.TwtlError, match="horizon"):
        twtl.hold(10**400, twtl.proposition("A"))


@pytest.mark.parametrize("semantics", twtl.SEMANTICS)
@pytest.mark.parametrize(
    ("opening", "closing", "times"),
    [("!", "", 98), ("[", "]^[0,1]", 99), ("x * (", ")", 99), ("x & (x | ", ")", 49)],
)
def test_everything_works_at_the_greatest_depth(opening, closing, times, semantics):
    phi = twtl.parse(opening * times + "x" + closing * times, semantics)
    trace = {"x": np.full(phi.horizon + 1, 0.5)}
    assert phi.robustness(trace) == phi.monitor().finish({"x": 0.5}).lower == 0.5
    assert phi.mean_robustness(trace) > 0
    assert twtl.parse(str(phi), semantics) == phi == pickle.loads(pickle.dumps(phi))
    assert copy.deepcopy(phi) == phi


@pytest.mark.parametrize("semantics", twtl.SEMANTICS)
def test_long_chains_are_not_deep(semantics):
    phi = twtl.parse(" * ".join(["[x > 0]^[0,1]"] * 1100), semantics)
    assert phi.robustness({"x": np.ones(2200)}) == phi.monitor().finish({"x": 1.0}).lower == 1
    total = twtl.parse(" + ".join(["x"] * 3000) + " > 0")
    assert total.robustness({"x": [1.0]}) == 3000


@pytest.mark.parametrize("semantics", twtl.SEMANTICS)
def test_a_huge_horizon_costs_nothing_on_a_short_trace(semantics):
    phi = twtl.parse("[H^2 x > 0]^[0,900000000] & H^1000000000 x > -1", semantics)
    phi.monitor().update({"x": 1.0})  # compiles
    trace = {"x": [1.0, 1.0, 1.0, -5.0]}
    phi.mean_robustness(trace), phi.robustness(trace)
    tracemalloc.start()
    try:
        assert phi.satisfied(trace) is False
        assert phi.robustness_signal(trace).shape == (0,)
        assert phi.mean_robustness(trace) == -1
        assert tuple(phi.bounds(trace)) == (-np.inf, -4, False)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("text", "streams"),
    [("[H^400000000 A]^[0,900000000]", None), ("[A * B]^[0,900000000]", None), ("A", 10**12)],
)
def test_a_monitor_that_would_not_fit_in_memory_is_refused(text, streams):
    with pytest.raises(twtl.TwtlError, match="GiB"):
        twtl.parse(text).monitor(streams)
