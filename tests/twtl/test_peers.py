"""Agreement with two STL monitors, on the formulas that both logics can state."""

import random

import numpy as np
import pytest

import twtl

sentil = pytest.importorskip("sentil")
rtamt = pytest.importorskip("rtamt")


def state(rng, depth):
    """One state in both notations."""
    if depth == 0 or rng.random() < 0.5:
        term = rng.choice(["x", "y", "abs(x)", "x - y", "x + 2 * y", "x * y"])
        return (f"({term} {rng.choice(['<', '<=', '>', '>='])} {rng.randint(0, 9) / 10})",) * 2
    (a, stl_a), (b, stl_b) = state(rng, depth - 1), state(rng, depth - 1)
    return rng.choice(
        [
            (f"(!{a})", f"(not {stl_a})"),
            (f"({a} & {b})", f"({stl_a} and {stl_b})"),
            (f"({a} | {b})", f"({stl_a} or {stl_b})"),
        ]
    )


def formula(rng, depth):
    """One formula with a single length in both notations, and that length."""
    if depth == 0 or rng.random() < 0.15:
        d, (s, stl) = rng.randint(0, 20), state(rng, 2)
        return f"(H^{d} {s})", f"(always[0,{d}] {stl})", d
    f, stl_f, x = formula(rng, depth - 1)
    kind = rng.choice("[[!&|*")
    if kind == "!":
        return f"(!{f})", f"(not {stl_f})", x
    if kind == "[":
        a = rng.randint(0, 5)
        last = a + rng.randint(0, 25)
        return f"[{f}]^[{a},{last + x}]", f"(eventually[{a},{last}] {stl_f})", last + x
    g, stl_g, y = formula(rng, depth - 1)
    if kind == "*":
        return f"({f} * {g})", f"({stl_f} and (eventually[{x + 1},{x + 1}] {stl_g}))", x + y + 1
    if kind == "&":
        return f"({f} & {g})", f"({stl_f} and {stl_g})", max(x, y)
    # Both sides take the same time, as STL cannot say that the shorter one ends the formula.
    n = max(x, y)
    stl = f"((eventually[0,{n - x}] {stl_f}) or (eventually[0,{n - y}] {stl_g}))"
    return f"([{f}]^[0,{n}] | [{g}]^[0,{n}])", stl, n


def test_a_thousand_random_formulas():
    rng, numbers = random.Random(0), np.random.default_rng(0)
    for _ in range(1000):
        text, stl, horizon = formula(rng, rng.randint(1, 3))
        trace = {name: numbers.normal(size=horizon + 12).cumsum() / 3 for name in "xy"}
        ours = twtl.parse(text).robustness_signal(trace)
        assert len(ours) == 12

        times = np.arange(horizon + 12.0)
        theirs = sentil.Formula.parse(stl).robustness_signal(sentil.Trace(times, trace))
        np.testing.assert_allclose(ours, theirs[:12], rtol=0, atol=1e-12, err_msg=text)

        specification = rtamt.StlDiscreteTimeOfflineSpecification()
        for name in trace:
            specification.declare_var(name, "float")
        specification.spec = stl
        specification.parse()
        lists = {name: values.tolist() for name, values in {"time": times, **trace}.items()}
        theirs = [value for _, value in specification.evaluate(lists)]
        np.testing.assert_allclose(ours, theirs[:12], rtol=0, atol=1e-12, err_msg=text)
