"""Formulas built from Python: `within(hold(10, signal("x") > 0.5), 0, 100)`."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import cast, overload

from twtl._errors import TwtlError
from twtl._formula import Formula, combined
from twtl._syntax.durations import Duration, check_period, steps
from twtl._syntax.printer import check_name, show_term
from twtl._syntax.terms import Number, Operator, Signal, Term, Word, calculate, earlier_term
from twtl._syntax.tree import (
    Always,
    Comparison,
    Constant,
    Forever,
    Hold,
    Proposition,
    Relation,
    Within,
    earlier,
)


def _infix(operator: Operator) -> Callable[[Expression, Expression | float], Expression]:
    return lambda left, right: _apply(operator, left, right)


def _reflected(operator: Operator) -> Callable[[Expression, float], Expression]:
    return lambda right, left: _apply(operator, left, right)


def _compare(relation: Relation) -> Callable[[Expression, Expression | float | str], Formula]:
    def compare(left: Expression, right: Expression | float | str) -> Formula:
        term = Word(right) if isinstance(right, str) else _term(right)
        return Formula(Comparison(left.term, relation, term))

    return compare


@dataclass(frozen=True, eq=False, repr=False)
class Expression:
    """Arithmetic over signals, with `+ - * / **` and `abs`. Comparing two gives a `Formula`.

    `goal[0]` is an entry of a vector signal, and `gear == "low"` reads a signal of words.
    """

    term: Term

    __array_ufunc__ = None  # so that a NumPy number on the left defers to the methods below

    def __repr__(self) -> str:
        return show_term(self.term)

    __add__, __radd__ = _infix("+"), _reflected("+")
    __sub__, __rsub__ = _infix("-"), _reflected("-")
    __mul__, __rmul__ = _infix("*"), _reflected("*")
    __truediv__, __rtruediv__ = _infix("/"), _reflected("/")
    __pow__, __rpow__ = _infix("^"), _reflected("^")
    __lt__, __le__, __gt__, __ge__ = _compare("<"), _compare("<="), _compare(">"), _compare(">=")
    __eq__, __ne__ = _compare("=="), _compare("!=")  # type: ignore[assignment]

    def __getitem__(self, index: int) -> Expression:
        whole = isinstance(self.term, Signal) and self.term.index is None
        if not (whole and isinstance(index, Integral) and index >= 0):
            raise TwtlError(f"an entry is of a signal, by a number from 0: not {self}[{index!r}]")
        return Expression(replace(cast(Signal, self.term), index=int(index)))

    __iter__ = None  # which would otherwise take entries for ever

    def __neg__(self) -> Expression:
        return _apply("neg", self)

    def __abs__(self) -> Expression:
        return _apply("abs", self)


def signal(name: str) -> Expression:
    """The numeric signal `name`."""
    check_name(name)
    return Expression(Signal(name))


def proposition(name: str | bool) -> Formula:
    """The signal `name` as a formula that holds where it is true or positive, or a constant."""
    if isinstance(name, bool):
        return Formula(Constant(name))
    check_name(name)
    return Formula(Proposition(name))


def sqrt(value: Expression | float) -> Expression:
    """The square root."""
    return _apply("sqrt", value)


def exp(value: Expression | float) -> Expression:
    """The exponential."""
    return _apply("exp", value)


def log(value: Expression | float) -> Expression:
    """The natural logarithm."""
    return _apply("log", value)


def sin(angle: Expression | float) -> Expression:
    """The sine of an angle in radians."""
    return _apply("sin", angle)


def cos(angle: Expression | float) -> Expression:
    """The cosine of an angle in radians."""
    return _apply("cos", angle)


def atan2(y: Expression | float, x: Expression | float) -> Expression:
    """The angle of the point (x, y), from -π to π."""
    return _apply("atan2", y, x)


def norm(first: Expression | float, *more: Expression | float) -> Expression:
    """The Euclidean length of several numbers, or of one sum or difference of vector signals."""
    return _apply("norm", first, *more)


@overload
def prev(value: Expression) -> Expression: ...


@overload
def prev(value: Formula) -> Formula: ...


def prev(value: Expression | Formula) -> Expression | Formula:
    """Arithmetic or a state, one sample earlier. At the first sample it is `value` itself."""
    if isinstance(value, Formula):
        return combined(earlier, value)
    return Expression(earlier_term(_term(value)))


def minimum(a: Expression | float, b: Expression | float, *more: Expression | float) -> Expression:
    """The least of the arguments, sample by sample."""
    return _apply("min", a, b, *more)


def maximum(a: Expression | float, b: Expression | float, *more: Expression | float) -> Expression:
    """The greatest of the arguments, sample by sample."""
    return _apply("max", a, b, *more)


def hold(duration: Duration, state: Formula, *, period: float | None = None) -> Formula:
    """`H^duration state`: `state` holds for `duration + 1` samples.

    `duration` is a number of steps or, with the sampling `period` in seconds, a time such as
    `"0.5s"` or a `timedelta`.
    """
    check_period(period)
    return combined(partial(Hold, steps(duration, period)), state)


def within(
    body: Formula,
    start: Duration,
    end: Duration,
    *,
    period: float | None = None,
    allow_infeasible: bool = False,
) -> Formula:
    """`[body]^[start,end]`: `body` starts at `start` or later, and is complete by `end`.

    The times are as in `hold`. The result has the reading of `body`.
    """
    check_period(period)
    times = steps(start, period), steps(end, period)
    return combined(lambda tree: Within(tree, *times), body, lenient=allow_infeasible)


def until(
    state: Formula,
    body: Formula,
    start: Duration,
    end: Duration,
    *,
    period: float | None = None,
    allow_infeasible: bool = False,
) -> Formula:
    """`[state until body]^[start,end]`: a window in which `state` holds until `body` begins."""
    check_period(period)
    first, last = steps(start, period), steps(end, period)
    return combined(lambda s, f: Within(f, first, last, s), state, body, lenient=allow_infeasible)


def always(
    body: Formula,
    start: Duration | None = None,
    end: Duration | None = None,
    *,
    period: float | None = None,
) -> Formula:
    """`always[start,end] body`, from every start in that range. Without the two, `always body`."""
    check_period(period)
    if start is None and end is None:
        return combined(Forever, body)
    if start is None or end is None:
        raise TwtlError("always takes both a start and an end, or neither")
    times = steps(start, period), steps(end, period)
    return combined(lambda tree: Always(tree, *times), body)


def _apply(operator: Operator, *operands: Expression | float) -> Expression:
    return Expression(calculate(operator, *map(_term, operands)))


def _term(value: object) -> Term:
    if isinstance(value, Expression):
        return value.term
    if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
        return Number(float(value))
    raise TwtlError(f"arithmetic takes signals and finite numbers, not {value!r}")
