"""The semantics' table, written out with no thought for speed. It shares only the tree.

One recursion serves every measure: an algebra says what a margin, a minimum, a maximum and a
negation are, and `None` is a term that does not fit.
"""

import math
import operator
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from twtl._syntax.terms import Length, Number, Signal, Word
from twtl._syntax.tree import (
    And,
    Concat,
    Constant,
    Forever,
    Hold,
    Not,
    Or,
    Proposition,
    While,
    Within,
)

RELATIONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
BINARY = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "min": min,
    "max": max,
    "^": math.pow,
    "atan2": math.atan2,
    "norm": math.hypot,
}
UNARY = {"neg": operator.neg, "abs": abs, "sqrt": math.sqrt}
UNARY |= {"exp": math.exp, "log": math.log, "sin": math.sin, "cos": math.cos}


def sample(signal, trace, t):
    value = trace[signal.name][max(t - signal.lag, 0)]
    return value if signal.index is None else value[signal.index]


def term_value(term, trace, t):
    match term:
        case Signal():
            value = sample(term, trace, t)
            return value if isinstance(value, str | np.ndarray) else float(value)
        case Word(text):
            return text
        case Length(vector):
            return math.hypot(*term_value(vector, trace, t))
        case Number(value):
            return value
    values = [term_value(operand, trace, t) for operand in term.operands]
    if term.operator in UNARY:
        return UNARY[term.operator](*values)
    return reduce(BINARY[term.operator], values)


def truth(atom, trace, t):
    if isinstance(atom, Proposition):
        return bool(sample(atom, trace, t) > 0)
    left, right = term_value(atom.left, trace, t), term_value(atom.right, trace, t)
    return RELATIONS[atom.relation](left, right)


def margin(atom, trace, t):
    if isinstance(atom, Proposition):
        value = sample(atom, trace, t)
        return (1.0 if value else -1.0) if isinstance(value, bool | np.bool_) else float(value)
    if atom.relation in ("==", "!="):
        return 1.0 if truth(atom, trace, t) else -1.0
    left, right = term_value(atom.left, trace, t), term_value(atom.right, trace, t)
    return left - right if atom.relation in (">", ">=") else right - left


def halves(node):
    *init, last = node.parts
    return (init[0] if len(init) == 1 else type(node)(tuple(init))), last


@cache
def lengths(node, semantics):
    match node:
        case Hold(duration):
            return frozenset({duration})
        case While(body):
            return lengths(body, semantics)
        case Not(body):
            return frozenset({body.horizon})
        case Within(body, a, b) if semantics == "eager":
            return frozenset(range(a + min(lengths(body, semantics), default=b + 1), b + 1))
        case Within(_, _, b):
            return frozenset({b})
        case Or() | And() | Concat():
            xs, ys = (lengths(half, semantics) for half in halves(node))
            if isinstance(node, Or):
                return xs | ys
            pair = max if isinstance(node, And) else lambda x, y: x + y + 1
            return frozenset(pair(x, y) for x in xs for y in ys)
    return frozenset({0})


class Standard:
    """Minima and maxima of numbers."""

    bottom, top = -math.inf, math.inf
    least, greatest, negative = staticmethod(min), staticmethod(max), staticmethod(operator.neg)


class Intervals:
    bottom, top = (-math.inf, -math.inf), (math.inf, math.inf)

    @staticmethod
    def least(values):
        return min(low for low, _ in values), min(high for _, high in values)

    @staticmethod
    def greatest(values):
        return max(low for low, _ in values), max(high for _, high in values)

    @staticmethod
    def negative(value):
        return -value[1], -value[0]


class Means:
    bottom, top = -1.0, 1.0
    negative = staticmethod(operator.neg)

    @staticmethod
    def least(values):
        if all(value > 0 for value in values):
            return math.expm1(sum(map(math.log1p, values)) / len(values))
        return sum(min(value, 0) for value in values) / len(values)

    @staticmethod
    def greatest(values):
        return -Means.least([-value for value in values])


def table(phi, algebra, leaf, start, end):
    """R(phi, start, end), where `leaf(atom, t)` is the value of an atom."""
    semantics = phi.semantics

    def every(values):
        return None if None in values else algebra.least(values)

    def some(values):
        fitting = [value for value in values if value is not None]
        return algebra.greatest(fitting) if fitting else None

    @cache
    def r(f, i, j):
        if j < i:
            return None
        match f:
            case Constant(value):
                return algebra.top if value else algebra.bottom
            case Hold(d, s):
                return every([r(s, t, t) for t in range(i, i + d + 1)]) if j - i >= d else None
            case And(parts):
                return every([r(part, i, j) for part in parts])
            case Or(parts):
                return some([r(part, i, j) for part in parts])
            case Not(body):
                if j - i < body.horizon:
                    return None
                value = r(body, i, i + body.horizon)
                return algebra.top if value is None else algebra.negative(value)
            case While(body, s):
                ends = [i + x for x in lengths(body, semantics) if i + x <= j]
                return some([guarded(r(body, i, e), s, i, e + 1) for e in ends])
            case Within(body, a, b, s):
                if semantics != "eager" and j - i < b:
                    return None
                e = min(j, i + b)
                return some([guarded(r(body, t, e), s, i, t) for t in range(i + a, e + 1)])
            case Concat():
                left, right = halves(f)
                return some([split(left, right, i, t, j) for t in range(i, j)])
        return leaf(f, i)

    def guarded(value, s, i, stop):
        if s is None or stop == i:
            return value
        return every([value, every([r(s, t, t) for t in range(i, stop)])])

    def split(f, g, i, t, j):
        if semantics == "gapped":
            return every([r(f, i, t), r(g, t + 1, j)])
        if t - i not in lengths(f, semantics):
            return None
        before = r(f, i, t - 1)
        not_before = [] if before is None else [algebra.negative(before)]
        return every([r(f, i, t), *not_before, r(g, t + 1, j)])

    value = r(phi.plain, start, end)
    return algebra.bottom if value is None else value


def last(phi, trace, start=0):
    return min(len(next(iter(trace.values()))) - 1, start + phi.horizon)


def robustness(phi, trace, start=0):
    end = last(phi, trace, start)
    return table(phi, Standard, lambda atom, t: margin(atom, trace, t), start, end)


def satisfied(phi, trace):
    def leaf(atom, t):
        return 1 if truth(atom, trace, t) else -1

    return table(phi, Standard, leaf, 0, last(phi, trace)) > 0


def mean_robustness(phi, trace, scale=1.0):
    def leaf(atom, t):
        return max(-1.0, min(1.0, margin(atom, trace, t) / scale))

    return table(phi, Means, leaf, 0, last(phi, trace))


def bounds(phi, trace, seen, unseen=lambda atom: (-math.inf, math.inf)):
    def leaf(atom, t):
        return (margin(atom, trace, t),) * 2 if t < seen else unseen(atom)

    return table(phi, Intervals, leaf, 0, phi.horizon)


def verdict(phi, trace, seen):
    """Over -1, 0 and +1, minimum, maximum and negation are the logic of false, unknown and true."""

    def leaf(atom, t):
        return 0 if t >= seen else 1 if truth(atom, trace, t) else -1

    value = table(phi, Standard, leaf, 0, phi.horizon)
    return None if value == 0 else value > 0


class Part(NamedTuple):
    plain: object
    semantics: str

    @property
    def horizon(self):
        return self.plain.horizon


def conjuncts(phi):
    """Of an endless formula: what is met once, if anything, and the bodies of its rules."""
    parts = phi.plain.parts if isinstance(phi.plain, And) else [phi.plain]
    once = [part for part in parts if not isinstance(part, Forever)]
    once = [And(tuple(once))] if len(once) > 1 else once
    rules = [part.body for part in parts if isinstance(part, Forever)]
    return ([Part(part, phi.semantics) for part in some] for some in (once, rules))


def from_start(part, trace, start, known):
    """Bounds on the robustness, and a verdict of -1, 0 or +1, where `known(atom, t)` were seen."""

    def interval(atom, t):
        return (margin(atom, trace, t),) * 2 if known(atom, t) else (-math.inf, math.inf)

    def sign(atom, t):
        return (1 if truth(atom, trace, t) else -1) if known(atom, t) else 0

    end = start + part.horizon
    verdict = np.sign(table(part, Standard, sign, start, end))
    return *table(part, Intervals, interval, start, end), verdict


def each_start(rule, trace, seen):
    return [from_start(rule, trace, t, lambda _, u: u < seen) for t in range(seen)]


def endless_state(phi, trace, seen):
    """What a monitor says: its bounds, and False or None."""
    once, rules = conjuncts(phi)
    states = [from_start(part, trace, 0, lambda _, t: t < seen) for part in once]
    states += [state for rule in rules for state in each_start(rule, trace, seen)]
    violated = any(verdict < 0 for _, _, verdict in states)
    upper = min((upper for _, upper, _ in states), default=math.inf)
    return -math.inf, upper, False if violated else None


def endless_result(phi, trace):
    """The robustness and the verdict of a trace that has ended."""
    once, rules = conjuncts(phi)
    results = [(robustness(part, trace), satisfied(part, trace)) for part in once]
    for rule in rules:
        states = each_start(rule, trace, len(next(iter(trace.values()))))
        settled = any(verdict for _, _, verdict in states)
        least = min(upper for _, upper, _ in states) if settled else -math.inf
        results.append((least, settled and all(verdict >= 0 for _, _, verdict in states)))
    return min(value for value, _ in results), all(verdict for _, verdict in results)
