"""Agreement with two STL monitors, on the formulas that both logics can state."""

import random
from collections import Counter

import numpy as np
import pytest

import twtl

sentil = pytest.importorskip("sentil")
rtamt = pytest.importorskip("rtamt")


def with_rtamt(stl, trace):
    specification = rtamt.StlDiscreteTimeOfflineSpecification()
    for name in trace:
        specification.declare_var(name, "float")
    specification.spec = stl
    specification.parse()
    lists = {name: values.tolist() for name, values in trace.items()}
    lists["time"] = list(range(len(trace["x"])))
    return [value for _, value in specification.evaluate(lists)]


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

        theirs = with_rtamt(stl, trace)
        np.testing.assert_allclose(ours, theirs[:12], rtol=0, atol=1e-12, err_msg=text)


def rule(rng, depth):
    """As `formula`, with until, always, implies and prev."""
    if depth == 0 or rng.random() < 0.1:
        s, stl = state(rng, 1)
        return (f"prev{s}", f"(prev {stl})", 0) if rng.random() < 0.4 else (s, stl, 0)
    f, stl_f, x = rule(rng, depth - 1)
    s, stl_s, _ = rule(rng, 0)
    a = rng.randint(0, 4)
    last = a + rng.randint(0, 20)
    return rng.choice(
        [
            (f"[{s} until {f}]^[{a},{last + x}]", f"({stl_s} until[{a},{last}] {stl_f})", last + x),
            (f"(always[{a},{last}] ({f}))", f"(always[{a},{last}] {stl_f})", last + x),
            # Two negations give an implication one length, as it has in STL.
            (f"(!!({s} -> {f}))", f"({stl_s} implies {stl_f})", x),
            (f"({f} while {s})", f"({stl_f} and (always[0,{x}] {stl_s}))", x),
        ]
    )


def test_a_thousand_random_rules():
    rng, numbers = random.Random(1), np.random.default_rng(1)
    used = Counter()
    for _ in range(1000):
        text, stl, horizon = rule(rng, rng.randint(1, 3))
        used.update(word for word in ("until", "always", "->", "prev") if word in text)
        trace = {name: numbers.normal(size=horizon + 12).cumsum() / 3 for name in "xy"}
        # rtamt's prev is true at the first sample, so the starts that read that are left out.
        ours = twtl.parse(text).robustness_signal(trace)[1:]
        theirs = with_rtamt(stl, trace)[1:12]
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-12, err_msg=text)
        if not horizon and "prev" not in text:
            endless = twtl.parse(f"always ({text})").robustness(trace)
            assert endless == pytest.approx(with_rtamt(f"always {stl}", trace)[0], abs=1e-12)
    assert min(used.values()) > 300 and len(used) == 4
