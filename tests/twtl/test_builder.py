from datetime import timedelta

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
