"""Formulas built from Python: `within(hold(10, signal("x") > 0.5), 0, 100)`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real

from twtl._errors import TwtlError
from twtl._formula import Formula
from twtl._syntax.durations import Duration, check_period, steps
from twtl._syntax.printer import check_name, show_term
from twtl._syntax.tree import (
    Comparison,
    Constant,
    Hold,
    Number,
    Operator,
    Proposition,
    Relation,
    Signal,
    Term,
    Within,
    calculate,
)


@dataclass(frozen=True, eq=False, repr=False)
class Expression:
    """Arithmetic over signals, with `+ - * /` and `abs`. Comparing two gives a `Formula`."""

    term: Term

    __array_ufunc__ = None  # so that a NumPy number on the left defers to the methods below

    def __repr__(self) -> str:
        return show_term(self.term)

    def __add__(self, other: Expression | float) -> Expression:
        return _apply("+", self, other)

    def __radd__(self, other: float) -> Expression:
        return _apply("+", other, self)

    def __sub__(self, other: Expression | float) -> Expression:
        return _apply("-", self, other)

    def __rsub__(self, other: float) -> Expression:
        return _apply("-", other, self)

    def __mul__(self, other: Expression | float) -> Expression:
        return _apply("*", self, other)

    def __rmul__(self, other: float) -> Expression:
        return _apply("*", other, self)

    def __truediv__(self, other: Expression | float) -> Expression:
        return _apply("/", self, other)

    def __rtruediv__(self, other: float) -> Expression:
        return _apply("/", other, self)

    def __neg__(self) -> Expression:
        return _apply("neg", self)

    def __abs__(self) -> Expression:
        return _apply("abs", self)

    def __lt__(self, other: Expression | float) -> Formula:
        return self._compare("<", other)

    def __le__(self, other: Expression | float) -> Formula:
        return self._compare("<=", other)

    def __gt__(self, other: Expression | float) -> Formula:
        return self._compare(">", other)

    def __ge__(self, other: Expression | float) -> Formula:
        return self._compare(">=", other)

    def __eq__(self, other: Expression | float) -> Formula:  # type: ignore[override]
        return self._compare("==", other)

    def __ne__(self, other: Expression | float) -> Formula:  # type: ignore[override]
        return self._compare("!=", other)

    def _compare(self, relation: Relation, other: Expression | float) -> Formula:
        return Formula(Comparison(self.term, relation, _term(other)))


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
    return Formula(Hold(steps(duration, period), _formula(state).tree), state.semantics)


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
    window = Within(_formula(body).tree, steps(start, period), steps(end, period))
    return Formula(window, body.semantics, allow_infeasible or body.allow_infeasible)


def _formula(value: object) -> Formula:
    if not isinstance(value, Formula):
        raise TwtlError(
            f"a formula has to come here, not {value!r}. Compare a signal, as in signal('x') > 0, "
            "or use proposition('A') or parse(text)"
        )
    return value


def _apply(operator: Operator, *operands: Expression | float) -> Expression:
    return Expression(calculate(operator, *map(_term, operands)))


def _term(value: object) -> Term:
    if isinstance(value, Expression):
        return value.term
    if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
        return Number(float(value))
    raise TwtlError(f"arithmetic takes signals and finite numbers, not {value!r}")
