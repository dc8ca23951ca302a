"""Relaxation by its definition, and the small cases that brute force can check."""

import math

import numpy as np
import reference
from hypothesis import strategies as st

import twtl
from twtl._syntax.tree import And, Concat, Constant, Or, While, Within
from twtl.strategies import formulas

# In each of these, a later deadline can lose a word or change when a stage ends.
TRICKY = [
    "([A]^[0,0] | [B]^[0,3]) * !A",
    "([A]^[0,3] | [B]^[1,1]) * [H^1 A]^[0,1]",
    "([A]^[0,1] | H^2 B) * B",
    "[[A]^[0,0] * B]^[0,3] * !B",
    "[A * [B]^[0,0] * !A]^[0,3] * [A]^[0,0]",
    "([H^1 A]^[0,1] | ![B]^[0,3]) * [B]^[1,1]",
    "[A]^[0,1] * ([B]^[0,1] | [!A]^[1,2]) * [A]^[0,1]",
    "[A]^[1,2] * H^1 B",
    "[H^1 A]^[0,2] & [B]^[1,2]",
    "([A]^[0,1] * [H^1 A]^[0,2]) while !B",
    "[!B until A]^[1,2] * ([B]^[0,1] while A)",
    "([A]^[0,0] | [B]^[0,2]) * [A until [B]^[0,1]]^[0,2]",
]


def tasks(semantics=None, *, max_depth=2, max_duration=2):
    """Formulas over the propositions A and B."""
    readings = st.just(semantics) if semantics else st.sampled_from(twtl.SEMANTICS)
    drawn = formulas(
        signals=(), semantics=semantics, max_depth=max_depth, max_duration=max_duration
    )
    tricky = st.builds(
        twtl.parse, st.sampled_from(TRICKY), readings, allow_infeasible=st.just(True)
    )
    return st.one_of(drawn.filter(lambda phi: phi.horizon), drawn, tricky)


seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def random_trace(rng, *shape):
    return {name: rng.random(shape) < rng.uniform(0.15, 0.85) for name in "AB"}


def row(batch, index):
    return {name: values[index] for name, values in batch.items()}


def as_word(trace):
    samples = len(next(iter(trace.values())))
    return [{name for name in trace if trace[name][t]} for t in range(samples)]


def as_trace(word, names="AB"):
    return {name: np.array([name in letter for letter in word], dtype=bool) for name in names}


def shifted(node, k):
    match node:
        case While(body, guard):
            return While(shifted(body, k), guard)
        case Within(body, a, b, guard):
            return Within(shifted(body, k), a, b + k, guard) if a <= b + k else Constant(False)
        case And(parts) | Or(parts) | Concat(parts):
            return type(node)(tuple(shifted(part, k) for part in parts))
    return node


def relaxation(phi, trace, satisfied=reference.satisfied):
    def holds(k):
        return satisfied(twtl.Formula(shifted(phi.plain, k), "eager", True), trace)

    if not holds(0):
        return next((k for k in range(1, len(trace["A"]) + 1) if holds(k)), math.inf)
    return next((1 - k for k in range(1, deepest(phi.plain) + 2) if not holds(-k)), -math.inf)


def deepest(node):
    """The greatest deadline."""
    own = node.end if isinstance(node, Within) else 0
    below = getattr(node, "parts", [node.body] if hasattr(node, "body") else [])
    return max([own, *map(deepest, below)])
