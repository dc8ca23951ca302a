"""Bounds on the margins of samples not yet seen, from the ranges of the signals."""

import math
from collections.abc import Mapping
from functools import partial, reduce
from typing import assert_never

import numpy as np

from twtl._errors import TwtlError, near_miss
from twtl._kernels.online import TIE
from twtl._robustness.graph import true_at_zero
from twtl._robustness.inputs import Inputs
from twtl._robustness.intervals import UNBOUNDED, Interval
from twtl._syntax.terms import Arithmetic, Length, Number, Operator, Signal, Term, Word
from twtl._syntax.tree import Atom, Comparison, Proposition, signals


def read_ranges(
    ranges: Mapping[str, Interval], inputs: Inputs | None = None
) -> dict[str, Interval]:
    """`ranges` as pairs of floats, with true and false as +1 and -1."""
    checked = {}
    for name, ends in ranges.items():
        if inputs and name not in inputs.signals:
            raise TwtlError(
                f"a range is given for {name!r}, which the formula does not read."
                + near_miss(str(name), inputs.signals)
            )
        if inputs and name in inputs.words:
            raise TwtlError(f"a range is given for {name!r}, which is a signal of words")
        try:
            low, high = (2.0 * x - 1 if isinstance(x, bool | np.bool_) else float(x) for x in ends)
        except (TypeError, ValueError):
            low = high = math.nan
        if not low <= high:
            raise TwtlError(f"the range of {name!r} is (low, high), with low <= high, not {ends!r}")
        checked[name] = low, high
    return checked


def range_of(key: object, ranges: Mapping[str, Interval]) -> Interval | None:
    """The range of an input, if it has one. That of a vector signal is each entry's."""
    name = key.name if isinstance(key, Signal) else key
    return ranges.get(name) if isinstance(name, str) else None


def unseen_margin(atom: Atom, ranges: Mapping[str, Interval]) -> Interval:
    """Bounds on the margin of `atom`, in which zero is replaced by `TIE` or its negative."""
    if ranges.keys().isdisjoint(signals(atom)):
        return UNBOUNDED
    match atom:
        case Proposition(name):
            low, high = ranges[name]
        case Comparison(_, "==" | "!=", _):
            return -1.0, 1.0
        case Comparison(left, relation, right):
            sides = (left, right) if relation in (">", ">=") else (right, left)
            low, high = _interval(Arithmetic("-", sides), ranges)
        case _:
            assert_never(atom)
    tie = TIE if true_at_zero(atom) else -TIE
    return low or tie, high or tie


def _interval(term: Term, ranges: Mapping[str, Interval]) -> Interval:
    match term:
        case Signal(name):
            return ranges.get(name, UNBOUNDED)
        case Number(value):
            return value, value
        case Word() | Length():
            return UNBOUNDED
        case Arithmetic(operator, operands):
            return _function(operator, [_interval(operand, ranges) for operand in operands])
        case _:
            assert_never(term)


def _function(operator: Operator, operands: list[Interval]) -> Interval:
    low, high = operands[0]
    match operator:
        case "neg":
            return -high, -low
        case "abs":
            return max(low, -high, 0.0), max(-low, high)
        case "sqrt":
            return math.sqrt(max(low, 0.0)), math.sqrt(max(high, 0.0))
        case "exp" | "log":
            with np.errstate(all="ignore"):
                ends = (
                    np.exp([low, high]) if operator == "exp" else np.log(np.maximum([low, high], 0))
                )
            return float(ends[0]), float(ends[1])
        case "sin" | "cos":
            return -1.0, 1.0
        case "atan2":
            return -math.pi, math.pi
        case "^":
            low, high = _function("abs", operands)
            return (low * low, high * high) if operands[1] == (2, 2) else UNBOUNDED
        case "norm":
            squares = [_function("^", [operand, (2, 2)]) for operand in operands]
            return _function("sqrt", [_function("+", squares)])
        case "+" | "-" | "*" | "/" | "min" | "max":
            return reduce(partial(_binary, operator), operands)
        case _:
            assert_never(operator)


def _binary(operator: str, a: Interval, b: Interval) -> Interval:
    if operator == "/" and b[0] <= 0 <= b[1]:
        return UNBOUNDED
    function = {
        "+": np.add,
        "-": np.subtract,
        "*": np.multiply,
        "/": np.divide,
        "min": np.minimum,
        "max": np.maximum,
    }[operator]
    with np.errstate(all="ignore"):
        corners = function.outer(a, b)
    # A corner such as inf - inf or 0 * inf has no value. Zero and the other corners cover it.
    corners = np.nan_to_num(corners, nan=0.0, posinf=math.inf, neginf=-math.inf)
    return float(corners.min()), float(corners.max())
