"""R(f, i, i + length) as a graph over start times i: the table of the semantics, unrolled.

R changes only at a formula's lengths, so a formula with few of them is a few sliding extrema,
however wide its windows are. A part with many is left as an input, for `many_lengths` to fill.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import assert_never

from twtl._robustness.graph import Graph, Ref
from twtl._syntax.lengths import Lengths, changes, shortest, splits, stretches
from twtl._syntax.tree import (
    And,
    Atom,
    Comparison,
    Concat,
    Constant,
    Hold,
    Named,
    Node,
    Not,
    Or,
    Proposition,
    Semantics,
    Within,
    join,
    rebuilt,
)

FEW = 16
"""The most lengths of one part that are unrolled."""


@dataclass(frozen=True)
class Deferred:
    """The key of an input that stands for R(node, i, i + length)."""

    node: Within | Concat
    length: int


class Unroller:
    """Adds formulas to `graph`. `margin` gives the value of an atom."""

    def __init__(self, graph: Graph, semantics: Semantics, margin: Callable[[Atom], Ref]) -> None:
        self._graph, self._semantics, self._margin = graph, semantics, margin
        self._done: dict[tuple[Node, int], Ref] = {}

    def value(self, node: Node, length: int) -> Ref:
        """R(node, i, i + length)."""
        if length < shortest(node, self._semantics):
            return self._graph.constant(-math.inf)
        if not stretches(node, self._semantics):
            length = min(length, node.horizon)
        if (known := self._done.get((node, length))) is None:
            known = self._done[node, length] = self._unroll(node, length)
        return known

    def _unroll(self, node: Node, length: int) -> Ref:
        graph = self._graph
        match node:
            case Constant(truth):
                return graph.constant(math.inf if truth else -math.inf)
            case Named(_, body):
                return self.value(body, length)
            case Hold(duration, body):
                return graph.slide(self.value(body, 0), duration + 1, largest=False)
            case Not(body):
                return graph.negate(self.value(body, body.horizon))
            case And(parts) | Or(parts):
                ref = self.value(parts[0], length)
                for part in parts[1:]:
                    ref = graph.extreme(ref, self.value(part, length), largest=isinstance(node, Or))
                return ref
            case Within():
                return self._within(node, length) or graph.input(Deferred(node, length))
            case Concat():
                return self._concat(node, length) or graph.input(Deferred(node, length))
            case Proposition() | Comparison():
                return self._margin(node)
            case _:
                assert_never(node)

    def _within(self, node: Within, length: int) -> Ref | None:
        room = length - node.start
        if (spans := _few(changes(node.body, self._semantics), room)) is None:
            return None
        best = self._graph.constant(-math.inf)
        for span in spans:
            attempts = self._graph.slide(self.value(node.body, span), room - span + 1, largest=True)
            best = self._graph.extreme(best, attempts.later(node.start), largest=True)
        return best

    def _concat(self, node: Concat, length: int) -> Ref | None:
        stops = []
        for runs, room in splits(node, length, self._semantics):
            if (ends := _few(runs, room)) is None:
                return None
            stops.append(ends)
        stops.append([length])
        graph = self._graph
        values = {end: self.value(node.parts[0], end) for end in stops[0]}
        for part, ends in zip(node.parts[1:], stops[1:], strict=True):
            weights = dict(values)
            if self._semantics != "gapped":  # the prefix must not have been complete before
                for before, end in pairwise(values):
                    weights[end] = graph.extreme(
                        values[end], graph.negate(values[before]), largest=False
                    )
            values = dict.fromkeys(ends, graph.constant(-math.inf))
            for end in ends:
                for split, weight in weights.items():
                    rest = self.value(part, end - split - 1).later(split + 1)
                    both = graph.extreme(weight, rest, largest=False)
                    values[end] = graph.extreme(values[end], both, largest=True)
        return values[length]


def _few(lengths: Lengths, most: int) -> list[int] | None:
    """The lengths up to `most`, or None if they are many."""
    runs = [range(run.start, min(run.stop, most + 1)) for run in lengths]
    return list(chain(*runs)) if sum(map(len, runs)) <= FEW else None


def simplified(node: Node, semantics: Semantics) -> Node:
    """A tree with the same R and the same lengths, in which more parts are windows of holds."""
    if node.is_state or isinstance(node, Hold):
        return node
    node = rebuilt(node, lambda part: simplified(part, semantics))
    if isinstance(node, And):
        holds = [part for part in node.parts if isinstance(part, Hold)]
        if len(holds) == len(node.parts) and len({hold.duration for hold in holds}) == 1:
            return Hold(holds[0].duration, join(And, [hold.body for hold in holds]))
    if semantics == "eager" and isinstance(node, Within) and isinstance(inner := node.body, Within):
        start = node.start + inner.start
        if inner.body.horizon <= inner.end - inner.start and start <= node.end:
            return Within(inner.body, start, node.end)
    return node
