import numpy as np
import pytest
import reference
from cases import cut, examples, random_trace, seeds, small_formulas
from hypothesis import given
from hypothesis import strategies as st

import twtl


@examples(300)
@given(small_formulas, seeds, st.sampled_from([0, 0, 1, 3]))
def test_agrees_with_the_table_and_has_the_standard_sign(phi, seed, missing):
    batch = random_trace(seed, 8, max(phi.horizon + 1 - missing, 0))
    means = phi.mean_robustness(batch, 1.5)
    assert means[1] == pytest.approx(reference.mean_robustness(phi, cut(batch, 1), 1.5), abs=1e-12)
    assert (np.sign(means) == np.sign(phi.robustness(batch))).all()


def test_exact_values():
    hold = twtl.parse("H^1 x")
    assert hold.mean_robustness({"x": [0.21, 0.44]}) == pytest.approx(1.1 * 1.2 - 1)
    assert hold.mean_robustness({"x": [-0.5, 7]}) == -0.25
    assert hold.mean_robustness({"x": [0.5]}) == -1
    chain = twtl.parse("a & (b & both)", definitions={"both": "c & d"})
    assert chain.mean_robustness({"a": [-9], "b": [1], "c": [1], "d": [1]}) == -0.25


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-13)])
@pytest.mark.parametrize("size", [1e-30, 1e-3, 1.0])
def test_long_holds_neither_overflow_nor_lose_small_margins(dtype, tolerance, size):
    x = (size * np.random.default_rng(0).uniform(0.5, 1, 3001)).astype(dtype)
    found = twtl.parse("H^3000 x").mean_robustness({"x": x})
    assert found == pytest.approx(np.expm1(np.log1p(x.astype(float)).mean()), rel=tolerance, abs=0)


def test_scales_by_predicate_and_by_name():
    phi = twtl.parse("near & z > 0", definitions={"near": "x > 0 & y > 0"})
    trace = {"x": [-1.0], "y": [-1.0], "z": [-0.5]}
    assert phi.mean_robustness(trace, {"x>0": 10, "near": 5}) == pytest.approx(-0.8 / 3)
    with pytest.raises(twtl.TwtlError, match="Did you mean 'near'"):
        phi.mean_robustness(trace, {"naer": 2})
    for scale in (0, -1, np.nan, "2", {"near": 0}):
        with pytest.raises(twtl.TwtlError, match="above 0"):
            phi.mean_robustness(trace, scale)


def test_from_margins():
    phi = twtl.parse("[H^2 x > 0]^[0,40] * [H^1 y < 0]^[0,30]", "eager")
    batch = random_trace(0, 5, 80)
    margins = phi.margins(batch).swapaxes(0, 1).astype(np.float32)
    found = phi.mean_robustness_of(margins)
    assert found.dtype == np.float32
    assert found[0] == pytest.approx(reference.mean_robustness(phi, cut(batch, 0)), abs=1e-6)
    with pytest.raises(twtl.TwtlError, match=r"\(batch, 2, T\)"):
        phi.mean_robustness_of(margins[0])
    margins[3, 1, 7] = np.nan
    with pytest.raises(twtl.TwtlError, match="y < 0 is NaN at index 7 of trace 3"):
        phi.mean_robustness_of(margins)
