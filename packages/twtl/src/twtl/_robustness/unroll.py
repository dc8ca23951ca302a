"""R(f, i, i + length) as a graph over start times i: the table of the semantics, unrolled.

R changes only at a formula's lengths, so a formula with few of them is a few sliding extrema,
however wide its windows are. A part with many is left as an input, for `profiles` to fill.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import assert_never

from twtl._robustness.graph import Graph, Ref
from twtl._syntax.lengths import Lengths, changes, lengths, shortest, splits, stretches
from twtl._syntax.tree import (
    And,
    Atom,
    Comparison,
    Concat,
    Constant,
    Forever,
    Hold,
    Node,
    Not,
    Or,
    Proposition,
    Semantics,
    Shorthand,
    While,
    Within,
    endless,
    join,
    rebuilt,
)

FEW = 16
"""The most lengths of one part that are unrolled."""


@dataclass(frozen=True)
class Deferred:
    """The key of an input that stands for R(node, i, i + length)."""

    node: Within | Concat | While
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
            case Shorthand():
                return self.value(node.meaning, length)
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
            case While():
                return self._while(node, length) or graph.input(Deferred(node, length))
            case Forever():
                raise endless("value from one start")
            case Proposition() | Comparison():
                return self._margin(node)
            case _:
                assert_never(node)

    def _within(self, node: Within, length: int) -> Ref | None:
        room = length - node.start
        if (spans := _few(changes(node.body, self._semantics), room)) is None:
            return None
        graph, best = self._graph, self._graph.constant(-math.inf)
        guard = self.value(node.guard or Constant(True), 0)
        for span in spans:
            attempts = graph.until(guard, self.value(node.body, span), room - span + 1)
            best = graph.extreme(best, attempts.later(node.start), largest=True)
        if not node.start:
            return best
        return graph.extreme(best, graph.slide(guard, node.start, largest=False), largest=False)

    def _while(self, node: While, length: int) -> Ref | None:
        if (spans := _few(lengths(node, self._semantics), length)) is None:
            return None
        graph, best = self._graph, self._graph.constant(-math.inf)
        for span in spans:
            kept = graph.slide(self.value(node.guard, 0), span + 1, largest=False)
            both = graph.extreme(self.value(node.body, span), kept, largest=False)
            best = graph.extreme(best, both, largest=True)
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


def _few(some: Lengths, most: int) -> list[int] | None:
    """The lengths up to `most`, or None if they are many."""
    runs = [range(run.start, min(run.stop, most + 1)) for run in some]
    return list(chain(*runs)) if sum(map(len, runs)) <= FEW else None


def simplified(node: Node, semantics: Semantics) -> Node:
    """A tree with the same R and the same lengths, in which more parts are windows of holds."""
    if node.is_state or isinstance(node, Hold):
        return node
    node = rebuilt(node, lambda part: simplified(part, semantics))
    if isinstance(node, While) and semantics == "eager":
        return _guarded(node.body, node.guard)
    if isinstance(node, And):
        holds = [part for part in node.parts if isinstance(part, Hold)]
        if len(holds) == len(node.parts) and len({hold.duration for hold in holds}) == 1:
            return Hold(holds[0].duration, join(And, [hold.body for hold in holds]))
    if semantics == "eager" and isinstance(node, Within) and isinstance(inner := node.body, Within):
        start = node.start + inner.start
        roomy = inner.body.horizon <= inner.end - inner.start and start <= node.end
        if roomy and node.guard is None and inner.guard is None:
            return Within(inner.body, start, node.end)
    return node


def _guarded(node: Node, guard: Node) -> Node:
    """`node while guard` under "eager", with the guard as far inside as leaves R the same.

    It cannot enter a sequence, where it would change by how much a stage was not met before.
    """
    if node.is_state:
        return join(And, [node, guard])
    if isinstance(node, Hold):
        return Hold(node.duration, join(And, [node.body, guard]))
    if isinstance(node, And | Or):
        return rebuilt(node, lambda part: _guarded(part, guard))
    if not isinstance(node, Within | While):
        return While(node, guard)
    both = guard if node.guard is None else join(And, [node.guard, guard])
    if isinstance(node, While):
        return While(node.body, both)
    return Within(_guarded(node.body, guard), node.start, node.end, both)
