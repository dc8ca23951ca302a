import pickle
from datetime import timedelta
from functools import partial

import numpy as np
import pytest

import twtl
from twtl import hold, proposition, signal, within

x, y, A, B = signal("x"), signal("y"), proposition("A"), proposition("B")


@pytest.mark.parametrize(
    ("built", "text"),
    [
        (within(hold(10, x > 0.5), 0, 100), "[H^10 x > 0.5]^[0,100]"),
        (A * B * (A * B), "A * B * (A * B)"),
        (A & B & ~A | proposition(False), "A & B & !A | false"),
        (abs(-x) / 2 - 1 - y <= np.float32(2) * y, "abs(-x) / 2 - 1 - y <= 2 * y"),
        ((1 - x == 3 / y) | (1 + x != y * x), "1 - x == 3 / y | 1 + x != y * x"),
        (twtl.sqrt(x) >= twtl.minimum(x, twtl.maximum(y, 1), 0), "sqrt(x) >= min(x, max(y,1), 0)"),
        (signal("speed (m/s)") < -1, "`speed (m/s)` < -1"),
        (hold("300ms", A, period=0.1), "H^3 A"),
        (within(A, np.int64(1), timedelta(seconds=2), period=0.5), "[A]^[1,4]"),
        (hold(2, (A & B).named("both") & A), "H^2 (A & B & A)"),
    ],
)
def test_builds_what_the_parser_reads(built, text):
    assert built == twtl.parse(text) == twtl.parse(str(built))
    assert hash(built) == hash(twtl.parse(text))


def test_a_combination_takes_the_reading_of_its_parts():
    eager = within(A, 0, 3).with_semantics("eager")
    assert within(hold(1, B) * eager, 0, 2) == twtl.parse("[H^1 B * [A]^[0,3]]^[0,2]", "eager")
    with pytest.raises(twtl.TwtlError, match="eager and window"):
        eager & within(A, 0, 3)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: hold(-1, A), "0 or more"),
        (lambda: hold(1.5, A), "whole number"),
        (lambda: hold(float("nan"), A), "0 or more"),
        (lambda: hold("1s", A), "period"),
        (lambda: hold(1, x), "Compare a signal"),
        (lambda: hold(1, A * B), "no other hold"),
        (lambda: within(hold(3, A), 0, 2), "would do is 3"),
        (lambda: x > float("nan"), "finite numbers"),
        (lambda: x + A, "finite numbers"),
        (lambda: signal("a`b"), "without backticks"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(twtl.TwtlError, match=message):
        build()


def test_python_never_drops_half_of_a_formula():
    with pytest.raises(TypeError, match=r"\(a < x\) & \(x < b\)"):
        hold(1, 0 < x < 1)


def test_the_builder_has_every_operator():
    x, goal, gear = map(twtl.signal, ("x", "goal", "gear"))
    a, b = twtl.proposition("A"), twtl.proposition("B")
    reach = twtl.within(a, 0, 5).then(twtl.until(~a, b, 0, 3)).while_(gear != "reverse")
    near = twtl.norm(goal) + twtl.norm(goal[0], x) ** 2 > twtl.prev(x)
    waves = twtl.atan2(twtl.sin(x), twtl.cos(x)) < twtl.log(2 ** twtl.exp(x))
    phi = reach & twtl.always(twtl.prev(a).implies(twtl.always(near | waves, 1, "2s", period=1)))
    assert str(phi) == (
        '(([A]^[0,5] then [!A until B]^[0,3]) while gear != "reverse") & (always (prev(A) -> '
        "(always[1,2] (norm(goal) + norm(goal[0], x) ^ 2 > prev(x) | "
        "atan2(sin(x), cos(x)) < log(2 ^ exp(x))))))"
    )
    assert phi == twtl.parse(str(phi)) == pickle.loads(pickle.dumps(phi))
    assert (phi.semantics, phi.endless, phi.lookback) == ("eager", True, 1)


def test_then_means_eager_and_is_refused_under_another_reading():
    phi, window = twtl.parse("[A]^[0,2] then B"), twtl.parse("[A]^[0,2]")
    assert phi == twtl.parse("[A]^[0,2] * B", "eager") == window.then(twtl.proposition("B"))
    assert repr(phi) == "twtl.parse('[A]^[0,2] then B')"
    assert (window & phi).semantics == "eager"
    assert twtl.parse("go", definitions={"go": "A then B"}).semantics == "eager"
    assert twtl.parse("go then B", definitions={"go": window}) == phi
    assert twtl.parse("A * B", definitions={"unused": "A then B"}).semantics == "window"
    assert twtl.parse("[[A]^[0,9] then B]^[0,3]").horizon == 3
    for asked in ("window", "gapped"):
        for refused in (
            partial(twtl.parse, "A then B", asked),
            partial(phi.with_semantics, asked),
            partial(twtl.parse("[A]^[0,2]", asked).then, window),
        ):
            with pytest.raises(twtl.TwtlError, match=f"`then` means .*'{asked}' was asked for"):
                refused()
